"""A job's numbers and warnings as a table node, which is also what the panel shows."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import slicer
import vtk
from slicer.i18n import tr as _

from usdx_slicer.outputs import addOutput, comesFrom, findOutput, setAside, setSources

_SUMMARY = "USDx.Summary"


class Measurement(NamedTuple):
    name: str
    value: float | None
    unit: str = ""

    def __str__(self) -> str:
        if self.value is None:
            return _("{name}: not measured").format(name=self.name)
        style = "d" if isinstance(self.value, int) else ".1f" if abs(self.value) >= 10 else ".3g"
        return f"{self.name}: {self.value:{style}} {self.unit}".rstrip()


@dataclass(frozen=True)
class Summary:
    measurements: list[Measurement]
    warnings: list[str]
    device: str

    @classmethod
    def of(cls, table: slicer.vtkMRMLTableNode) -> Summary:
        stored = json.loads(table.GetAttribute(_SUMMARY))
        return cls([Measurement(*row) for row in stored["measurements"]], stored["warnings"], stored["device"])


def writeTable(
    summary: Summary, role: str, name: str, volumes: Sequence[slicer.vtkMRMLNode]
) -> slicer.vtkMRMLTableNode:
    """Replace the tables of any of these volumes, but set aside one that the user unlocked to write in it."""
    for volume in volumes:
        earlier = findOutput(role, volume)
        if earlier and not earlier.GetLocked():
            setAside(earlier)
        elif earlier and not comesFrom(earlier, volumes):
            slicer.mrmlScene.RemoveNode(earlier)
    table = findTable(role, volumes) or addOutput("vtkMRMLTableNode", name, role, volumes)
    setSources(table, volumes)
    table.SetAndObserveTable(_columns(summary.measurements))
    table.SetUseColumnTitleAsColumnHeader(True)
    table.SetLocked(True)
    table.SetAttribute(_SUMMARY, json.dumps(vars(summary)))
    return table


def findTable(role: str, volumes: Sequence[slicer.vtkMRMLNode]) -> slicer.vtkMRMLTableNode | None:
    table = findOutput(role, volumes[0]) if volumes else None
    return table if table and comesFrom(table, volumes) else None


def _columns(measurements: Sequence[Measurement]) -> vtk.vtkTable:
    names, values, units = vtk.vtkStringArray(), vtk.vtkDoubleArray(), vtk.vtkStringArray()
    for measurement in measurements:
        if measurement.value is not None:
            names.InsertNextValue(measurement.name)
            values.InsertNextValue(measurement.value)
            units.InsertNextValue(measurement.unit)
    columns = vtk.vtkTable()
    for column, title in (names, _("Measurement")), (values, _("Value")), (units, _("Unit")):
        column.SetName(title)
        columns.AddColumn(column)
    return columns
