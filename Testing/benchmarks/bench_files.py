"""Reading a file, against the library that users would otherwise call to get an array."""

import tempfile
from pathlib import Path

import numpy as np

from Testing.benchmarks.measure import print_table, timed
from usdx_logic.phantoms import echo_exam


def main(device):
    from Testing import sample_files

    volumes = np.array([frame.array for frame in echo_exam().frames] * 4)
    title = f"Reading {' x '.join(map(str, volumes.shape[:0:-1]))} voxels; loops of volumes have {len(volumes)} frames"
    with tempfile.TemporaryDirectory() as folder:
        paths = sample_files.one_of_each(Path(folder), volumes)
        print_table(title, ["File", "USDx, ms", "Over SimpleITK", "Over pydicom"], map(_row, paths))


def _row(path):
    from usdx_logic import read_frames

    ours_s = _best_s(read_frames, path)
    is_dicom = path.suffix == ".dcm"
    itk_s = None if path.name == "qlab.dcm" else _best_s(_with_itk, path)  # which sees only the first slices
    pydicom_s = _best_s(_with_pydicom, path) if is_dicom else None
    ratios = ("" if peer_s is None else f"{ours_s / peer_s:.2f}" for peer_s in (itk_s, pydicom_s))
    return path.name, f"{1000 * ours_s:.1f}", *ratios


def _best_s(read, path):
    return min(timed(lambda: read(path), repeats=3, warm_up=False)[0] for _ in range(2))


def _with_itk(path):
    import SimpleITK as sitk

    sitk.ProcessObject.GlobalWarningDisplayOff()
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def _with_pydicom(path):
    import pydicom

    dataset = pydicom.dcmread(path)
    if 0x30011001 in dataset:
        return np.frombuffer(dataset.PixelData, np.uint8).copy()
    pixels = dataset.pixel_array
    is_palette = dataset.PhotometricInterpretation == "PALETTE COLOR"
    return pydicom.pixels.apply_color_lut(pixels, dataset) if is_palette else pixels
