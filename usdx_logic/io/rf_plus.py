"""PLUS sequences, in MetaImage or NRRD. SimpleITK would load the whole recording, so frames are found here."""

import tempfile
import weakref
import zlib
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import IO

import numpy as np

from usdx_logic.errors import UsdxError
from usdx_logic.io.rf_frames import StoredRf, not_rf, raw_frames, require_plausible

_ENCODINGS = {"RF_REAL": "real", "RF_IQ_LINE": "iq", "RF_I_LINE_Q_LINE": "i_line_q_line"}
_TYPES = {
    "i1": ("met_char", "signed char", "int8", "int8_t"),
    "u1": ("met_uchar", "unsigned char", "uchar", "uint8", "uint8_t"),
    "i2": ("met_short", "short", "signed short", "int16", "int16_t"),
    "u2": ("met_ushort", "unsigned short", "ushort", "uint16", "uint16_t"),
    "i4": ("met_int", "int", "signed int", "int32", "int32_t"),
    "f4": ("met_float", "float"),
    "f8": ("met_double", "double"),
}
_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class _Layout:
    sizes: list[int]  # fastest first
    type_name: str
    is_big_endian: bool
    is_compressed: bool
    data_file: str | None


def read_plus(path: Path) -> StoredRf:
    is_nrrd = path.suffix.lower() in (".nrrd", ".nhdr")
    header, header_bytes = _read_header(path, is_nrrd)
    kind = header.get("ultrasoundimagetype")
    orientation = header.get("ultrasoundimageorientation", "FM").upper()
    if kind and kind not in _ENCODINGS:
        raise not_rf(path.name, f"B-mode images ({kind})")
    if orientation[:1] not in ("F", "N"):
        raise UsdxError(f"{path.name} has the orientation {orientation}; for RF it must start with F or N.")
    try:
        layout = _nrrd_layout(header) if is_nrrd else _metaimage_layout(header)
        samples, rows, *frames = layout.sizes[layout.sizes[0] == 1 :]
        dtype = np.dtype("<>"[layout.is_big_endian] + next(k for k, v in _TYPES.items() if layout.type_name in v))
    except (KeyError, IndexError, ValueError, StopIteration) as error:
        raise UsdxError(f"{path.name} is damaged, or is not a sequence of frames with one number a sample.") from error

    count = prod(frames)
    data, offset = (path.parent / layout.data_file, 0) if layout.data_file else (path, header_bytes)
    if layout.is_compressed:
        require_plausible(path.name, (count, rows, samples))
        scratch = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the reader)
        try:
            _inflate(data, offset, count * rows * samples * dtype.itemsize, scratch)
            read = raw_frames(scratch, path.name, 0, (count, rows, samples), dtype)
        except BaseException:
            scratch.close()
            raise
        weakref.finalize(read, scratch.close)
    else:
        read = raw_frames(data, path.name, offset, (count, rows, samples), dtype)
    fields = {"encoding": _ENCODINGS.get(kind or ""), "far_first": orientation[0] == "N"}
    return StoredRf(count, read, fields, _times_s(header, count), last_line_first=orientation[1:2] == "U")


def _read_header(path: Path, is_nrrd: bool) -> tuple[dict[str, str], int]:
    header = {}
    with path.open("rb") as file:
        for line in iter(lambda: file.readline(_CHUNK_BYTES), b""):
            key, _, value = line.decode(errors="replace").partition(":" if is_nrrd else "=")
            key = key.strip().lower()
            header[key] = value.lstrip("=").strip()
            if key == ("" if is_nrrd else "elementdatafile"):
                break
        return header, file.tell()


def _metaimage_layout(header: dict[str, str]) -> _Layout:
    def is_set(*keys: str) -> bool:
        return any(header.get(key, "").lower() == "true" for key in keys)

    if int(header.get("elementnumberofchannels", 1)) != 1:
        raise ValueError("several channels")
    return _Layout(
        sizes=[int(size) for size in header["dimsize"].split()],
        type_name=header["elementtype"].lower(),
        is_big_endian=is_set("binarydatabyteordermsb", "elementbyteordermsb"),
        is_compressed=is_set("compresseddata"),
        data_file=None if header["elementdatafile"].upper() == "LOCAL" else header["elementdatafile"],
    )


def _nrrd_layout(header: dict[str, str]) -> _Layout:
    sizes = [int(size) for size in header["sizes"].split()]
    if sizes[0] > 1 and header.get("kinds", "domain").split()[0] not in ("domain", "space"):
        raise ValueError("several channels")
    return _Layout(
        sizes=sizes,
        type_name=header["type"].lower(),
        is_big_endian=header.get("endian") == "big",
        is_compressed={"raw": False, "gz": True, "gzip": True}[header["encoding"]],
        data_file=header.get("data file") or header.get("datafile"),
    )


def _inflate(path: Path, offset: int, most_bytes: int, target: IO[bytes]) -> None:
    """Once, to disk, since a compressed stream cannot be entered in the middle."""
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # zlib or gzip
    with path.open("rb") as source:
        source.seek(offset)
        while target.tell() <= most_bytes and not inflater.eof:
            chunk = inflater.unconsumed_tail or source.read(_CHUNK_BYTES)
            try:
                if not target.write(inflater.decompress(chunk, _CHUNK_BYTES)) and not chunk:
                    break
            except zlib.error as error:
                raise UsdxError(f"{path.name} is damaged: its compressed data cannot be unpacked.") from error


def _times_s(header: dict[str, str], count: int) -> np.ndarray | None:
    try:
        return np.array([float(header[f"seq_frame{number:04}_timestamp"]) for number in range(count)])
    except (KeyError, ValueError):
        return None
