"""A module's settings as plain attributes, kept in its parameter node and so saved with the scene."""

from __future__ import annotations

import json
from typing import Any

import slicer


class _Field:
    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name


class Setting(_Field):
    """A number, a string, a flag, or a list of them."""

    def __init__(self, default: Any) -> None:
        self.default = default

    def __get__(self, parameters: Parameters, owner: type) -> Any:
        stored = parameters.node.GetParameter(self.name)
        return json.loads(stored) if stored else self.default

    def __set__(self, parameters: Parameters, value: Any) -> None:
        parameters.node.SetParameter(self.name, json.dumps(value))


class NodeChoice(_Field):
    """A node, or None. The reference survives the renumbering of nodes when one scene is added to another."""

    def __get__(self, parameters: Parameters, owner: type) -> Any:
        return parameters.node.GetNodeReference(self.name)

    def __set__(self, parameters: Parameters, node: slicer.vtkMRMLNode | None) -> None:
        parameters.node.SetNodeReferenceID(self.name, node.GetID() if node else None)


class Parameters:
    """Subclasses declare their attributes as Setting and NodeChoice."""

    device = Setting("auto")

    def __init__(self, node: slicer.vtkMRMLScriptedModuleNode) -> None:
        self.node = node


class SegmentingParameters(Parameters):
    """A spacing of 0 on every axis means the volume's own. start is markups or a segmentation."""

    volume = NodeChoice()
    spacingI = Setting(0.0)
    spacingJ = Setting(0.0)
    spacingK = Setting(0.0)
    start = NodeChoice()
    startSegmentId = Setting(None)

    @property
    def spacingMm(self) -> tuple[float, float, float] | None:
        spacing = self.spacingI, self.spacingJ, self.spacingK
        return spacing if any(spacing) else None

    def forgetSpacing(self) -> None:
        self.spacingI = self.spacingJ = self.spacingK = 0.0
