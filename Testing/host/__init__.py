"""Runs Slicer modules without desktop Slicer: real MRML from slicer-core, real Qt from PySide6.

See docs/slicer-host.md.
"""

from Testing.host.application import load_module, start, wait_until

__all__ = ["load_module", "start", "wait_until"]
