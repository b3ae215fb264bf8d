"""The ventricle in real 2D echo, on the 40 patients that were not tuned on."""

import numpy as np

from Testing.benchmarks.echo2d import HELD_OUT, patients, traced_landmarks
from Testing.benchmarks.measure import print_agreement, print_table
from Testing.real_data import real_data_folder
from usdx_logic import UsdxError
from usdx_logic.cardiac import cardiac_indices, measure_cavity, segment_lv
from usdx_logic.evaluation.overlap import dice


def main(device):
    if not real_data_folder().is_dir():
        print("\nNo real cases for echo2d: set USDX_DATA.")
        return
    cohort = list(patients(HELD_OUT))
    outcomes = {
        name: assess(cohort, guided, device) for name, guided in (("No input", False), ("Apex and hinges", True))
    }
    rows = [
        (
            name,
            *(f"{mean:.3f}" for mean in overlaps.mean(axis=0)),
            f"{poor.sum()} of {poor.size}",
            warned[poor].sum(),
            f"{warned.mean():.0%}",
        )
        for name, (overlaps, warned, _, _) in outcomes.items()
        for poor in [overlaps < 0.7]
    ]
    print_table(
        "Real 2D patients", ["Input", "Dice, ED", "Dice, ES", "Below 0.7", "of those warned", "All warned"], rows
    )
    for name, (_, _, measured, reference) in outcomes.items():
        print_agreement(f"Biplane, {name.lower()}, {len(measured)} patients", measured, reference)


def assess(cohort, guided, device):
    """A view that is refused counts as warned, with a Dice of 0."""
    overlaps, warned, measured, reference = [], [], [], []
    for patient in cohort:
        ours, theirs = [], []
        for frames, masks in patient.values():
            traced = list(map(traced_landmarks, frames, masks))
            theirs.append(cavities(frames, masks, traced))
            try:
                result = segment_lv(frames, landmarks=dict(enumerate(traced)) if guided else None, device=device)
            except UsdxError:
                overlaps.append([0, 0])
                warned.append([True, True])
                continue
            overlaps.append(list(map(dice, result.masks, masks)))
            warned.append([bool(result.warnings)] * 2)
            ours.append(cavities(frames, result.masks, result.landmarks))
        if len(ours) == 2:
            for volumes, (four, two) in ((measured, ours), (reference, theirs)):
                indices = cardiac_indices(four, two_chamber=two)
                volumes.append([indices.edv_ml, indices.esv_ml])
    return np.array(overlaps), np.array(warned), measured, reference


def cavities(frames, masks, landmarks):
    return [
        measure_cavity(frame.with_array(mask), points)
        for frame, mask, points in zip(frames, masks, landmarks, strict=True)
    ]
