"""The jobs behind the LVLevelSet module, from nodes to nodes."""
