"""A ventricle's numbers, measured from its segments as they are now, and the tables that hold them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import slicer
from slicer.i18n import tr as _

from LVLevelSetLib.clips import OUTLINE, POINTS, Clip, Loop
from LVLevelSetLib.curve import writeCurve
from LVLevelSetLib.outlines import Size, measureFrames
from LVLevelSetLib.study import Study
from usdx_logic import UsdxError
from usdx_slicer.tables import Measurement, Summary, writeColumns, writeTable

if TYPE_CHECKING:
    from usdx_logic.cardiac import Beat, Indices

TABLE_ROLE = "LVLevelSet.VentricleTable"
_BEATS_ROLE = "LVLevelSet.Beats"


@dataclass(frozen=True)
class VentricleOutput:
    """segmentations and landmarks have a node for each input, in order: for a loop, the proxy of a sequence.

    indices has every number; it is None if the outlines cannot be measured, and the warnings then say why.
    The fields from browser on are None except for a loop.
    """

    segmentations: list[slicer.vtkMRMLSegmentationNode]
    landmarks: list[slicer.vtkMRMLMarkupsFiducialNode]
    table: slicer.vtkMRMLTableNode
    indices: Indices | None
    warnings: list[str]
    device: str
    browser: slicer.vtkMRMLSequenceBrowserNode | None = None
    beatsTable: slicer.vtkMRMLTableNode | None = None
    curveTable: slicer.vtkMRMLTableNode | None = None
    chart: slicer.vtkMRMLPlotChartNode | None = None

    volumesMl = property(lambda self: self.indices and self.indices.volumes_ml)
    edvMl = property(lambda self: self.indices and self.indices.edv_ml)
    esvMl = property(lambda self: self.indices and self.indices.esv_ml)
    svMl = property(lambda self: self.indices and self.indices.sv_ml)
    efPercent = property(lambda self: self.indices and self.indices.ef_percent)
    edFrame = property(lambda self: self.indices and self.indices.ed_frame)
    esFrame = property(lambda self: self.indices and self.indices.es_frame)


def publish(study: Study) -> VentricleOutput:
    """Measure, then save the study and write its tables. A UsdxError leaves the scene as it was."""
    from usdx_logic.cardiac import cardiac_indices

    sizes = list(map(measureFrames, study.clips))
    main, *others = ([size.cavity for size in own] for own in sizes)
    keywords = study.options.keywords(study.options.timesS(study.clips[0]))
    indices = cardiac_indices(main, two_chamber=next(iter(others), None), **keywords)
    for view, own in zip(study.views, [indices, *map(cardiac_indices, others)], strict=True):
        view.phases = [own.ed_frame or 0, own.es_frame or 0]
    study.warnings = [warning for warning in study.warnings if warning not in indices.warnings]
    edits = [_editsNote(clip, own) for clip, own in zip(study.clips, sizes, strict=True)]
    measurements = _measurements(indices, isinstance(study.clips[0], Loop), keywords["body_surface_m2"])
    return _write(study, indices, measurements, [*indices.warnings, *filter(None, edits)])


def publishOrExplain(study: Study) -> VentricleOutput:
    """For when the outlines have already changed, so that the earlier numbers must not stay."""
    try:
        return publish(study)
    except UsdxError as error:
        return _write(study, None, [], [str(error)])


def _write(
    study: Study, indices: Indices | None, measurements: list[Measurement], warnings: list[str]
) -> VentricleOutput:
    study.save()
    main = study.clips[0]
    name = main.sources[0].GetName()
    warnings = list(dict.fromkeys([*study.warnings, *warnings]))
    summary = Summary(measurements, warnings, study.device)
    table = writeTable(summary, TABLE_ROLE, _("{volume} ventricle measurements").format(volume=name), study.sources)
    ofLoop = []
    if isinstance(main, Loop):
        beats = _beatColumns(indices.beats if indices else [])
        beatsTable = writeColumns(beats, _BEATS_ROLE, _("{volume} beats").format(volume=name), main.sources)
        ofLoop = [main.browser, beatsTable, *writeCurve(main, indices)]
    nodes = ([node for clip in study.clips for node in clip.inScene(part)] for part in (OUTLINE, POINTS))
    return VentricleOutput(next(nodes), next(nodes), table, indices, warnings, study.device, *ofLoop)


def _editsNote(clip: Clip, sizes: list[Size]) -> str:
    edited = [frame for frame, size in enumerate(sizes) if size.wasEdited]
    if not edited:
        return ""
    if isinstance(clip, Loop):
        note = _("The numbers include your edits in frame {frames} of {name}.")
        return note.format(frames=", ".join(map(str, edited)), name=clip.sequence.GetName())
    return _("The numbers include your edits in {names}.").format(
        names=", ".join(clip.sources[frame].GetName() for frame in edited)
    )


def _measurements(indices: Indices, isLoop: bool, bodySurfaceM2: float | None) -> list[Measurement]:
    rows = [
        Measurement(_("Volume"), indices.volumes_ml[0] if len(indices.volumes_ml) == 1 else None, "mL"),
        Measurement(_("End-diastolic volume"), indices.edv_ml, "mL"),
        Measurement(_("End-systolic volume"), indices.esv_ml, "mL"),
        Measurement(_("Stroke volume"), indices.sv_ml, "mL"),
        Measurement(_("Ejection fraction"), indices.ef_percent, "%"),
        Measurement(_("End-diastolic frame"), indices.ed_frame if isLoop else None),
        Measurement(_("End-systolic frame"), indices.es_frame if isLoop else None),
        Measurement(_("Beats"), len(indices.beats) if isLoop else None),
        Measurement(_("Heart rate"), indices.heart_rate_bpm, "/min"),
        Measurement(_("Cardiac output"), indices.cardiac_output_l_min, "L/min"),
        Measurement(_("Peak ejection rate"), indices.peak_ejection_ml_s, "mL/s"),
        Measurement(_("Peak filling rate"), indices.peak_filling_ml_s, "mL/s"),
        Measurement(_("Long axis"), indices.long_axis_mm, "mm"),
        Measurement(_("Sphericity"), indices.sphericity),
        Measurement(_("Body surface"), bodySurfaceM2 and float(bodySurfaceM2), "m²"),
        Measurement(_("End-diastolic volume index"), indices.edv_ml_m2, "mL/m²"),
        Measurement(_("End-systolic volume index"), indices.esv_ml_m2, "mL/m²"),
        Measurement(_("Stroke volume index"), indices.sv_ml_m2, "mL/m²"),
        Measurement(_("Cardiac index"), indices.cardiac_index_l_min_m2, "L/min/m²"),
    ]
    return [row for row in rows if row.value is not None]


def _beatColumns(beats: list[Beat]) -> dict[str, list[float]]:
    return {
        _("End-diastolic frame"): [beat.ed_frame for beat in beats],
        _("End-systolic frame"): [beat.es_frame for beat in beats],
        _("End-diastolic volume (mL)"): [beat.edv_ml for beat in beats],
        _("End-systolic volume (mL)"): [beat.esv_ml for beat in beats],
        _("Ejection fraction (%)"): [beat.ef_percent for beat in beats],
    }
