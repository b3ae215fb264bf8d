"""Ultrasonix .rf files."""

from math import degrees
from pathlib import Path

import numpy as np

from usdx_logic.errors import UsdxError
from usdx_logic.io.rf_frames import StoredRf, header_numbers, not_rf, raw_frames

_HEADER_NUMBERS = 19
_RF, _BMODE_KINDS = 16, (2, 4, 8)
_COUNTER_BYTES = 4  # before each frame, from older software
_ZONE_OVERLAP = 128  # samples that each further focal zone repeats, as measured on a recording with three
_PROBES = {
    2: {"geometry": "linear", "width_mm": 38.4},
    10: {"geometry": "curved", "radius_mm": 60.7, "angle_deg": degrees(128 * 0.468 / 60.7)},
}


def read_ultrasonix(path: Path) -> StoredRf:
    header = header_numbers(path, "<i4", _HEADER_NUMBERS)
    kind, count, lines, samples, bits = header[:5]
    probe_id, center_hz, sampling_hz, frames_per_s = header[13:17]
    if kind in _BMODE_KINDS:
        raise not_rf(path.name, "B-mode images")
    if kind != _RF or bits != 16:
        raise UsdxError(f"{path.name} is not Ultrasonix RF: its header gives type {kind} and {bits} bits.")
    offset = 4 * _HEADER_NUMBERS
    has_counters = path.stat().st_size > offset + count * 2 * lines * samples
    read = raw_frames(path, path.name, offset, (count, lines, samples), "<i2", _COUNTER_BYTES * has_counters)
    rates = {name: hz for name, hz in (("sampling_hz", sampling_hz), ("center_hz", center_hz)) if hz > 0}
    times_s = np.arange(count) / frames_per_s if frames_per_s > 0 else None
    return StoredRf(count, read, rates | _PROBES.get(probe_id, {}), times_s, warnings=_zone_warnings(read(0)))


def _zone_warnings(frame: np.ndarray) -> tuple[str, ...]:
    """With several focal zones, a line holds each zone's echoes in turn, and the header does not say so."""
    if frame.shape[1] < 4 * _ZONE_OVERLAP:
        return ()
    frame = frame[:: max(1, len(frame) // 16)]
    spectrum = np.fft.rfft(np.diff(frame - frame.mean(axis=0)))  # without ring-down and drift, which also repeat
    echo = np.fft.ifft(spectrum, frame.shape[1] - 1)
    echo /= np.abs(echo) + 1e-9
    agreement = (echo[:, :-_ZONE_OVERLAP] * echo[:, _ZONE_OVERLAP:].conj()).mean(axis=0)
    repeats = np.abs(np.convolve(agreement, np.full(_ZONE_OVERLAP, 1 / _ZONE_OVERLAP), "same")) > 0.5
    if not (seams := np.count_nonzero(repeats[1:] > repeats[:-1])):
        return ()
    return (
        f"The lines repeat {_ZONE_OVERLAP} samples in {seams} places, as with several focal zones. All below the last "
        f"is drawn {seams * _ZONE_OVERLAP} samples too deep. For true depths, record with one focus.",
    )
