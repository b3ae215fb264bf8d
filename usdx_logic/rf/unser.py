"""Unser's texture features, from histograms of the sums and differences of paired grey levels (Galluzzo 2.11, 2.12).

A pair belongs to the ROI that holds its first sample, so the histograms of tiles add up to those of any ROI.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from usdx_logic.compute import Array, Device, Launch
from usdx_logic.compute.language import add_up
from usdx_logic.rf.envelope import Envelope
from usdx_logic.rf.settings import DIRECTIONS, STATISTICS, FeatureSettings
from usdx_logic.rf.tiles import Tiles

_MEAN, _VARIANCE, _CORRELATION, _CONTRAST, _HOMOGENEITY, _ENERGY, _ENTROPY, _SHADE, _PROMINENCE = range(len(STATISTICS))
_STATISTICS = len(STATISTICS)
_GREY_OFFSET = 128


@dataclass(frozen=True)
class _Plan:
    """For each direction that is needed: its step in lines and samples, and each statistic's row in the output or -1.

    A histogram has `bins` bins, and a direction has two: of sums, then of differences. The tables give, for each bin
    or count, the term that it adds to a statistic.
    """

    directions: int
    steps: Array
    rows: Array
    bins: int
    ramp: Array
    closeness: Array
    entropy_of_count: Array


def unser_launches(
    device: Device, envelope: Envelope, tiles: Tiles, settings: FeatureSettings, names: Sequence[str], values: Array
) -> list[Launch]:
    """Fills those rows of values, (name, ROI), that are texture features, and computes no others."""
    row_of = {name: row for row, name in enumerate(names)}
    rows = np.array([[row_of.get(f"{name}_{angle}", -1) for name in STATISTICS] for angle in DIRECTIONS])
    needed = (rows >= 0).any(axis=1)
    if not needed.any():
        return []
    ramp = np.arange(2 * settings.grey_levels)
    plan = _Plan(
        directions=int(needed.sum()),
        steps=device.upload(settings.pair_distance * np.array([*DIRECTIONS.values()])[needed], np.int32),
        rows=device.upload(rows[needed], np.int32),
        bins=len(ramp),
        ramp=device.upload(ramp, np.float32),
        closeness=device.upload(1 / (1 + (ramp - settings.grey_levels) ** 2), np.float32),
        entropy_of_count=device.upload(entr(np.linspace(0, 1, int(tiles.samples_per_roi) + 1)), np.float32),
    )
    counts = device.xp.empty((tiles.count, plan.directions, 2 * plan.bins), np.int16)
    merged = device.xp.empty((tiles.rois, 2 * plan.bins), np.int16)
    return [
        Launch(_count_tile, tiles.count, tiles, envelope, plan, counts),
        Launch(_describe_roi, tiles.rois, tiles, plan, counts, merged, values),
    ]


def _count_tile(tile: int, tiles: Tiles, envelope: Envelope, plan: _Plan, counts: Array) -> None:
    box = tiles.samples_of(tile)
    for direction in range(plan.directions):
        start = (tile * plan.directions + direction) * 2 * plan.bins
        for at in range(start, start + 2 * plan.bins):
            counts[at] = 0
        zero_sum = start + 2 * _GREY_OFFSET
        zero_difference = start + plan.bins + plan.bins // 2
        for line in range(box.line_start, box.line_stop):
            across = plan.steps[2 * direction]
            if line + across < 0 or line + across >= envelope.lines:  # the frame's edge is a mirror
                across = -across
            to_partner = across * envelope.stride + plan.steps[2 * direction + 1]
            for at in range(line * envelope.stride + box.sample_start, line * envelope.stride + box.sample_stop):
                grey = int(envelope.grey[at])
                partner = int(envelope.grey[at + to_partner])
                counts[zero_sum + grey + partner] += 1
                counts[zero_difference + grey - partner] += 1


def _describe_roi(roi: int, tiles: Tiles, plan: _Plan, counts: Array, merged: Array, values: Array) -> None:
    for direction in range(plan.directions):
        sums = _Histogram(merged, 2 * roi * plan.bins, plan.bins, 1.0 / tiles.samples_per_roi)
        differences = _Histogram(merged, sums.start + plan.bins, plan.bins, sums.share)
        _merge(roi, direction, tiles, plan, counts, merged)
        for statistic in range(_STATISTICS):
            row = plan.rows[direction * _STATISTICS + statistic]
            if row >= 0:
                values[row * tiles.rois + roi] = _statistic(statistic, sums, differences, plan)


def _merge(roi: int, direction: int, tiles: Tiles, plan: _Plan, counts: Array, merged: Array) -> None:
    box = tiles.tiles_of(roi)
    both = 2 * plan.bins
    for at in range(both):
        merged[roi * both + at] = 0
    for row in range(box.line_start, box.line_stop):
        for tile in range(row * tiles.per_row + box.sample_start, row * tiles.per_row + box.sample_stop):
            start = (tile * plan.directions + direction) * both
            for at in range(both):
                merged[roi * both + at] += counts[start + at]


def _statistic(statistic: int, sums: _Histogram, differences: _Histogram, plan: _Plan) -> float:
    if statistic == _HOMOGENEITY:
        return differences.mean_of(plan.closeness)
    if statistic == _ENERGY:
        return sums.energy() * differences.energy()
    if statistic == _ENTROPY:
        return sums.entropy(plan.entropy_of_count) + differences.entropy(plan.entropy_of_count)
    if statistic == _CONTRAST:
        return differences.moment(plan.ramp, float(plan.bins // 2), 2)
    mean_sum = sums.mean_of(plan.ramp)
    if statistic == _MEAN:
        return 0.5 * mean_sum
    if statistic >= _SHADE:
        return sums.moment(plan.ramp, mean_sum, 3 if statistic == _SHADE else 4)
    contrast = differences.moment(plan.ramp, float(plan.bins // 2), 2)
    return 0.25 * (sums.moment(plan.ramp, mean_sum, 2) + (contrast if statistic == _VARIANCE else -contrast))


@dataclass(frozen=True)
class _Histogram:
    """A run of counts. `share` is the probability that one count stands for."""

    counts: Array
    start: int
    bins: int
    share: float

    def mean_of(self, table: Array) -> float:
        total = 0.0
        for at in range(self.bins):
            total = add_up(total, float(self.counts[self.start + at]) * table[at])
        return total * self.share

    def moment(self, ramp: Array, centre: float, order: int) -> float:
        total = 0.0
        for at in range(self.bins):
            gap = ramp[at] - centre
            beyond_square = 1.0 if order == 2 else gap if order == 3 else gap * gap
            total = add_up(total, float(self.counts[self.start + at]) * gap * gap * beyond_square)
        return total * self.share

    def energy(self) -> float:
        total = 0.0
        for at in range(self.start, self.start + self.bins):
            total = add_up(total, float(self.counts[at]) * float(self.counts[at]))
        return total * self.share * self.share

    def entropy(self, entropy_of_count: Array) -> float:
        total = 0.0
        for at in range(self.start, self.start + self.bins):
            total = add_up(total, entropy_of_count[self.counts[at]])
        return total
