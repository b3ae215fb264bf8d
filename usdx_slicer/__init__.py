"""What the USDx modules share inside Slicer.

Slicer imports this while it starts, so importing it loads nothing slow and looks up no MRML class.
"""
