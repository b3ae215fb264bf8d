import pytest
import qt
import slicer
import vtk

from Testing.host.faults import raising_swallowed_errors


def fail(*_):
    raise ValueError("from a callback")


def test_an_exception_in_a_slot_fails_the_test():
    button = qt.QPushButton()
    button.clicked.connect(fail)
    with pytest.RaisesGroup(ValueError), raising_swallowed_errors():
        button.click()


def test_an_exception_in_an_observer_fails_the_test():
    node = slicer.vtkMRMLTableNode()
    node.AddObserver(vtk.vtkCommand.ModifiedEvent, fail)
    with pytest.RaisesGroup(ValueError), raising_swallowed_errors():
        node.Modified()


def test_an_error_that_mrml_logs_fails_the_test():
    with pytest.RaisesGroup(pytest.RaisesExc(RuntimeError, match="RemoveRow")), raising_swallowed_errors():
        slicer.vtkMRMLTableNode().RemoveRow(5)


def test_a_qt_property_is_an_attribute_and_not_a_method():
    box = qt.QSpinBox()
    box.value = 3
    assert box.value == 3
    with pytest.raises(TypeError):
        box.value()


def test_a_qt_object_takes_no_new_attribute():
    with pytest.raises(AttributeError):
        qt.QLabel().txet = "misspelt"
