"""Each row of the scale table in docs/files.md, in each format that can express it."""

import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk

from Testing import sample_files as files
from usdx_logic import Image, ScaleError, read_frames, read_image
from usdx_logic.scale import has_scale, require_scale

VOLUME = files.speckle(20, 30, 40)
SPACING = np.array([0.5, 0.6, 0.7])


def nrrd(folder, spacing, unit=""):
    units = [f'space units: "{unit}" "{unit}" "{unit}"'] if unit else []
    return files.nrrd(folder / "a.nrrd", VOLUME, *files.nrrd_space(np.diag([*spacing, 1])), *units)


def old_nrrd(folder, spacing, unit=""):
    lines = f"spacings: {' '.join(map(str, spacing))}", f'units: "{unit}" "{unit}" "{unit}"'
    return files.nrrd(folder / "a.nrrd", VOLUME, *lines)


def sequence(folder, spacing, unit=""):
    lines = *files.nrrd_space(np.diag([*spacing, 1]), layout="{} none"), f'space units: "{unit}" "{unit}" "{unit}"'
    return files.nrrd(folder / "a.seq.nrrd", np.array([VOLUME] * 2), *lines, "kinds: domain domain domain list")


def nifti(folder, spacing, unit=""):
    return files.nifti(folder / "a.nii", VOLUME, spacing, units=["", "m", "mm", "um"].index(unit))


def metaimage(folder, spacing, unit=""):
    path = files.through_itk(folder / "a.mha", VOLUME, spacing)
    path.write_bytes(path.read_bytes().replace(b"DimSize", f"DistanceUnits = {unit or '?'}\nDimSize".encode()))
    return path


def qlab(folder, spacing):
    return files.qlab(folder / "a.dcm", VOLUME[np.newaxis], spacing)


def enhanced(folder, spacing):
    return files.enhanced(folder / "a.dcm", VOLUME[np.newaxis], spacing, spacing[2] * np.arange(20), [0])


TEXT_FORMATS = [nrrd, old_nrrd, sequence, nifti, metaimage]
ALL_FORMATS = [*TEXT_FORMATS, qlab, enhanced]


def checked(path, may_be_loop=False, **options):
    image = read_frames(path, **options)[0]
    require_scale(image, may_be_loop=may_be_loop)
    return image


@pytest.mark.parametrize("write", TEXT_FORMATS)
@pytest.mark.parametrize(("unit", "mm"), [("m", 1000), ("mm", 1), ("um", 0.001), ("", 1)])
def test_spacing_is_converted_from_its_unit_or_taken_as_mm(tmp_path, write, unit, mm):
    assert checked(write(tmp_path, SPACING / mm, unit)).spacing_mm == pytest.approx(SPACING)


def test_the_origin_is_converted_too(tmp_path):
    grid = np.diag([*SPACING, 1])
    grid[:3, 3] = 10, 20, 30
    in_cm = files.nrrd(tmp_path / "a.nrrd", VOLUME, *files.nrrd_space(grid / 10), 'space units: "cm" "cm" "cm"')
    in_m = files.nifti(tmp_path / "a.nii", VOLUME, SPACING / 1000, units=1, sform=grid / 1000)
    for path in in_cm, in_m:
        np.testing.assert_allclose(checked(path).ijk_to_ras, grid, atol=1e-4)


@pytest.mark.parametrize("write", TEXT_FORMATS)
def test_one_on_every_axis_is_refused_unless_it_has_a_unit(tmp_path, write):
    with pytest.raises(ScaleError, match="--spacing"):
        checked(write(tmp_path, [1, 1, 1]))
    assert checked(write(tmp_path, [1, 1, 1], "mm"), may_be_loop=True).voxel_ml == pytest.approx(0.001)


def picture(path):
    PIL.Image.fromarray(VOLUME[0]).save(path, dpi=(72, 72))
    return path


@pytest.mark.parametrize(
    "write",
    [
        lambda folder: files.nrrd(folder / "a.nrrd", VOLUME),
        lambda folder: old_nrrd(folder, [0.5, 0.6, "nan"]),
        lambda folder: nrrd(folder, SPACING, "px"),
        lambda folder: nifti(folder, [0, 0, 0], "mm"),
        lambda folder: nifti(folder, [0.5, 0.6, 0], "mm"),
        lambda folder: files.nifti(folder / "a.nii", VOLUME, SPACING, sform=np.diag([0.9, 0.9, 0.9, 1])),
        lambda folder: picture(folder / "a.png"),
        lambda folder: picture(folder / "a.jpg"),
        lambda folder: picture(folder / "a.tif"),
        lambda folder: files.dicom(folder / "a.dcm", VOLUME),
        lambda folder: files.dicom(folder / "a.dcm", VOLUME, PixelSpacing=[1, 1]),
        lambda folder: files.dicom(
            folder / "a.dcm", VOLUME, SequenceOfUltrasoundRegions=[files.region((0, 0, 39, 29), SPACING, units=(4, 3))]
        ),
        lambda folder: qlab(folder, SPACING[:2]),
        lambda folder: files.enhanced(folder / "a.dcm", VOLUME[np.newaxis], SPACING, np.arange(20) ** 1.2, [0]),
    ],
)
def test_a_missing_or_contradictory_spacing_is_refused_until_the_user_gives_one(tmp_path, write):
    path = write(tmp_path)
    with pytest.raises(ScaleError, match=r"has no scale.*--spacing"):
        checked(path)
    assert checked(path, spacing_mm=[0.2, 0.3, 0.4]).spacing_mm == pytest.approx([0.2, 0.3, 0.4])


@pytest.mark.parametrize(("pixdim", "sform"), [(SPACING, [1, 1, 1]), ([1, 1, 1], SPACING)])
def test_of_a_niftis_two_spacings_the_placeholder_gives_way(tmp_path, pixdim, sform):
    path = files.nifti(tmp_path / "a.nii", VOLUME, pixdim, units=2, sform=np.diag([*sform, 1]))
    assert checked(path).spacing_mm == pytest.approx(SPACING)


@pytest.mark.parametrize("write", ALL_FORMATS)
@pytest.mark.parametrize(("factor", "unit"), [(0.001, "in metres"), (0.1, "centimetres"), (1000, "micrometres")])
def test_an_absurd_field_of_view_is_refused_with_the_likely_unit(tmp_path, write, factor, unit):
    path = write(tmp_path, SPACING * factor)
    with pytest.raises(ScaleError, match=unit):
        checked(path)
    assert checked(path, spacing_mm=SPACING).spacing_mm == pytest.approx(SPACING)


@pytest.mark.parametrize("write", ALL_FORMATS)
def test_exactly_one_on_the_third_axis_is_suspected_of_being_time(tmp_path, write):
    path = write(tmp_path, [0.5, 0.6, 1])
    with pytest.raises(ScaleError, match=r"--time-axis.*--spacing"):
        checked(path, may_be_loop=True)
    assert checked(path).dimensions == checked(path, may_be_loop=True, spacing_mm=[0.5, 0.6, 1]).dimensions == 3


def test_dots_per_inch_that_another_program_turned_into_a_spacing_are_no_scale(tmp_path):
    sitk.WriteImage(sitk.ReadImage(picture(tmp_path / "a.jpg")), tmp_path / "a.nrrd")
    with pytest.raises(ScaleError, match="72 dots per inch"):
        checked(tmp_path / "a.nrrd")


def test_a_placeholder_is_still_one_after_a_rounded_rotation():
    turned = np.array([[0.866, -0.5, 0, 0], [0.5, 0.866, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    assert not has_scale(Image(VOLUME, turned))


@pytest.mark.parametrize("spacing", [[0.5, 0.5], [0.5, 0, 0.5], [0.5, -1, 0.5], [0.5, np.nan, 0.5]])
def test_the_users_spacing_must_fit_the_image(tmp_path, spacing):
    with pytest.raises(ScaleError):
        read_image(nrrd(tmp_path, SPACING), spacing_mm=spacing)
