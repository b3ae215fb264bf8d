"""Stand-ins for the Slicer and CTK widgets that the panels use. Each public name also exists on the real widget."""

import vtk
from PySide6.QtCore import Property, Qt, Signal
from PySide6.QtUiTools import QUiLoader as StockLoader
from PySide6.QtWidgets import QComboBox, QHBoxLayout, QSlider, QToolButton, QWidget


def stored_property(kind, name: str, default) -> Property:
    """A Qt property that a .ui file can set."""
    key = f"_{name}"
    return Property(kind, lambda self: getattr(self, key, default), lambda self, value: setattr(self, key, value))


class qMRMLWidget(QWidget):
    mrmlSceneChanged = Signal(object)

    def setMRMLScene(self, scene):
        self.mrmlSceneChanged.emit(scene)


class qMRMLNodeComboBox(QWidget):
    """As in Slicer, deleting the current node selects its neighbour, and signals that like any other choice."""

    currentNodeIDChanged = Signal(str)
    nodeTypes = stored_property("QStringList", "nodeTypes", [])
    showChildNodeTypes = stored_property(bool, "showChildNodeTypes", True)
    noneEnabled = stored_property(bool, "noneEnabled", False)
    noneDisplay = stored_property(str, "noneDisplay", "None")
    addEnabled = stored_property(bool, "addEnabled", True)
    removeEnabled = stored_property(bool, "removeEnabled", True)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._scene = None
        self._box = QComboBox()
        self._box.setSizeAdjustPolicy(QComboBox.AdjustToMinimumContentsLengthWithIcon)
        self._box.currentIndexChanged.connect(lambda: self.currentNodeIDChanged.emit(self._box.currentData or ""))
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._box)

    def setMRMLScene(self, scene):
        self._scene = scene
        if self.noneEnabled:
            self._box.addItem(self.noneDisplay, "")
        self._candidates = list(filter(self._accepts, scene.GetNodes()))
        self._list_nodes()

        @vtk.calldata_type(vtk.VTK_OBJECT)
        def on_added_or_removed(_scene, _event, node):
            self._candidates = [other for other in self._candidates if other is not node]
            if self._accepts(node) and scene.IsNodePresent(node):
                self._candidates.append(node)
            self._list_nodes()

        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent):
            scene.AddObserver(event, on_added_or_removed)

    def currentNode(self):
        return self._scene.GetNodeByID(self._box.currentData or "")

    def setCurrentNode(self, node):
        self._box.setCurrentIndex(self._box.findData(node.GetID() if node else ""))

    def _list_nodes(self):
        names = {node.GetID(): node.GetName() for node in self._candidates if not node.GetHideFromEditors()}
        for row in reversed(range(self.noneEnabled, self._box.count)):
            if self._box.itemData(row) not in names:
                self._box.removeItem(row)
        for node_id, name in names.items():
            if self._box.findData(node_id) < 0:
                self._box.addItem(name, node_id)
            self._box.setItemText(self._box.findData(node_id), name)

    def _accepts(self, node) -> bool:
        is_a = node.IsA if self.showChildNodeTypes else node.GetClassName().__eq__
        return any(map(is_a, self.nodeTypes))


class ctkCollapsibleButton(QWidget):
    """A title bar above its contents, which are clipped away while it is collapsed."""

    _BAR_HEIGHT = 26
    _NO_LIMIT = 2**24 - 1

    def __init__(self, parent=None):
        super().__init__(parent)
        self._bar = QToolButton(self)
        self._bar.setToolButtonStyle(Qt.ToolButtonTextBesideIcon)
        self._bar.clicked.connect(lambda: self._collapse(not self._collapsed))
        self.setContentsMargins(0, self._BAR_HEIGHT, 0, 0)
        self._collapse(False)

    def resizeEvent(self, event):
        self._bar.resize(event.size().width(), self._BAR_HEIGHT)

    def _collapse(self, collapsed):
        self._collapsed = collapsed
        self._bar.setArrowType(Qt.RightArrow if collapsed else Qt.DownArrow)
        self.setMinimumHeight(self._BAR_HEIGHT if collapsed else 0)
        self.setMaximumHeight(self._BAR_HEIGHT if collapsed else self._NO_LIMIT)

    text = Property(str, lambda self: self._bar.text, lambda self, text: self._bar.setText(text))
    collapsed = Property(bool, lambda self: self._collapsed, _collapse)


class qMRMLSequenceBrowserSeekWidget(qMRMLWidget):
    def __init__(self, parent=None):
        super().__init__(parent)
        self._browser, self._observer = None, None
        self._slider = QSlider(Qt.Horizontal)
        self._slider.valueChanged.connect(self.setSelectedItemNumber)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._slider)

    def setMRMLSequenceBrowserNode(self, browser):
        if self._browser:
            self._browser.RemoveObserver(self._observer)
        self._browser = browser
        if browser:
            self._observer = browser.AddObserver("ModifiedEvent", self._follow)
            self._follow()

    def setSelectedItemNumber(self, number):
        if self._browser:
            self._browser.SetSelectedItemNumber(number)

    def _follow(self, *_):
        self._slider.blockSignals(True)
        self._slider.maximum = self._browser.GetNumberOfItems() - 1
        self._slider.value = self._browser.GetSelectedItemNumber()
        self._slider.blockSignals(False)


class qMRMLSequenceBrowserPlayWidget(qMRMLWidget):
    """Only its play button. The application's timer, which steps a playing browser, is absent."""

    RecordingControlsVisible = stored_property(bool, "RecordingControlsVisible", True)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._browser = None
        button = QToolButton()
        button.setArrowType(Qt.RightArrow)
        button.clicked.connect(self.onVcrPlayPause)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(button)

    def setMRMLSequenceBrowserNode(self, browser):
        self._browser = browser

    def onVcrPlayPause(self):
        self._browser.SetPlaybackActive(not self._browser.GetPlaybackActive())


STAND_INS = {
    kind.__name__: kind
    for kind in (
        qMRMLWidget,
        qMRMLNodeComboBox,
        qMRMLSequenceBrowserPlayWidget,
        qMRMLSequenceBrowserSeekWidget,
        ctkCollapsibleButton,
    )
}


class QUiLoader(StockLoader):
    def createWidget(self, kind, parent=None, name=""):
        if kind in self.availableWidgets():
            return super().createWidget(kind, parent, name)
        widget = STAND_INS[kind](parent)
        widget.setObjectName(name)
        return widget
