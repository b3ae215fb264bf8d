"""Makes PySide6 as strict as PythonQt, the binding that Slicer uses, so that what fails there fails here."""

from PySide6 import QtCore, QtGui, QtWidgets
from PySide6.QtCore import QObject

# Qt calls the first two as virtual methods, and QTimer.singleShot is also a static function.
STAY_METHODS = {"sizeHint", "minimumSizeHint", "singleShot"}


def qt_names() -> dict:
    """PythonQt has one flat `qt` module."""
    modules = QtCore, QtGui, QtWidgets
    return {name: getattr(module, name) for module in modules for name in dir(module) if name.startswith("Q")}


def enforce_rules() -> None:
    """Properties are attributes, so `box.value()` raises, and a Qt object takes no new attribute."""
    for kind in qt_names().values():
        if isinstance(kind, type) and issubclass(kind, QObject):
            _turn_properties_into_attributes(kind)
            kind.__setattr__ = _assign_if_declared
    QObject.name = QObject.objectName
    QObject.className = lambda self: self.metaObject().className()


def _turn_properties_into_attributes(kind: type) -> None:
    meta = kind.staticMetaObject
    for index in range(meta.propertyOffset(), meta.propertyCount()):
        declared = meta.property(index)
        if declared.name() not in STAY_METHODS:
            setattr(kind, declared.name(), _attribute(declared.name(), declared.isWritable()))


def _attribute(name: str, writable: bool) -> property:
    def write(self, value):
        if not QObject.setProperty(self, name, value):
            raise AttributeError(f"Property '{name}' does not accept {value!r}")

    return property(lambda self: QObject.property(self, name), write if writable else None)


def _assign_if_declared(self, name: str, value) -> None:
    declared = getattr(type(self), name, None)
    if isinstance(declared, property | QtCore.Property):
        declared.fset(self, value)
    elif name.startswith("_") or isinstance(value, QObject | QtCore.SignalInstance):
        # A stand-in's own state, or PySide attaching a form's children and an object's signals.
        vars(self)[name] = value
    else:
        raise AttributeError(f"'{name}' does not exist on {self.className()}, and cannot be created")
