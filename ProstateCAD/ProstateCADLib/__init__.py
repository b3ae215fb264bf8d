"""The parts of the ProstateCAD module."""
