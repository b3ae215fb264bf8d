"""The jobs behind the TrackingSegmentation module, from nodes to nodes."""
