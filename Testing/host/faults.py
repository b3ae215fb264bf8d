"""Qt and VTK print an exception from a slot or an observer and carry on. Here it is raised afterwards."""

import sys
from contextlib import contextmanager

import vtk


@contextmanager
def raising_swallowed_errors():
    """On leaving, raise what slots and observers raised, and any error that VTK or MRML logged."""
    errors = []

    @vtk.calldata_type(vtk.VTK_STRING)
    def on_vtk_error(caller, event, message):
        errors.append(RuntimeError(message))

    usual_log, log = vtk.vtkOutputWindow.GetInstance(), vtk.vtkOutputWindow()
    log.AddObserver(vtk.vtkCommand.ErrorEvent, on_vtk_error)
    vtk.vtkOutputWindow.SetInstance(log)
    usual_hook, sys.excepthook = sys.excepthook, lambda kind, error, traceback: errors.append(error)
    try:
        yield
    finally:
        sys.excepthook = usual_hook
        vtk.vtkOutputWindow.SetInstance(usual_log)
    if errors:
        raise ExceptionGroup("Errors that Slicer would only have logged", errors)
