from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom import uid
from scipy import ndimage

from Testing import sample_files as files
from usdx_logic import ScaleError, UsdxError, read_frames, read_image
from usdx_logic.scale import require_scale

LOOP = files.speckle(3, 48, 64)
VOLUMES = files.speckle(2, 5, 20, 30)
WHOLE = {"SequenceOfUltrasoundRegions": [files.region((0, 0, 63, 47), (0.3, 0.4))]}
RGB = np.repeat(LOOP[..., np.newaxis], 3, -1)
YBR = np.stack([LOOP, np.full_like(LOOP, 128), np.full_like(LOOP, 128)], -1)
PYDICOM_SAMPLES = Path(pydicom.__file__).parent / "data/test_files"


def voxels(frames):
    return np.array([frame.array for frame in frames])


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    ("planes", "meaning", "options"),
    [
        (LOOP, "MONOCHROME2", {}),
        (LOOP, "MONOCHROME2", {"syntax": uid.ImplicitVRLittleEndian}),
        (LOOP, "MONOCHROME2", {"syntax": uid.DeflatedExplicitVRLittleEndian}),
        (LOOP, "MONOCHROME2", {"syntax": uid.RLELossless}),
        (LOOP.astype(np.uint16), "MONOCHROME2", {}),
        (~LOOP, "MONOCHROME1", {}),
        (~LOOP, "PALETTE COLOR", files.palette(range(255, -1, -1))),
        (RGB, "RGB", {}),
        (RGB, "RGB", {"PlanarConfiguration": 1}),
        (YBR, "YBR_FULL", {}),
        (YBR, "RGB", {}),
        (RGB, "YBR_FULL_422", {"syntax": uid.JPEGBaseline8Bit}),
        (RGB, "RGB", {"syntax": uid.JPEGBaseline8Bit}),
    ],
)
def test_every_pixel_encoding_gives_the_same_grey_levels_and_scale(tmp_path, planes, meaning, options, count):
    frames = read_frames(files.dicom(tmp_path / "IM_0001", planes[:count], meaning, **options, **WHOLE))
    lossy = options.get("syntax") == uid.JPEGBaseline8Bit
    np.testing.assert_allclose(voxels(frames)[:, 0], LOOP[:count].astype(int), atol=6 if lossy else 0)
    assert frames[0].spacing_mm[:2] == pytest.approx([0.3, 0.4]) and frames[0].scale_source == "unit"


def test_lossless_jpeg_which_pillow_lacks_is_read():
    lossless, plain = (read_image(PYDICOM_SAMPLES / name) for name in ("SC_rgb_jpeg_gdcm.dcm", "SC_rgb_rle.dcm"))
    np.testing.assert_array_equal(lossless.array, plain.array)


@pytest.mark.parametrize(
    ("timing", "times_s"),
    [({"FrameTime": 20}, [0, 0.02, 0.04]), ({"FrameTimeVector": [0, 20, 35]}, [0, 0.02, 0.055]), ({}, None)],
)
def test_frame_times(tmp_path, timing, times_s):
    frames = read_frames(files.dicom(tmp_path / "a.dcm", LOOP, **WHOLE, **timing))
    assert frames.times_s == (times_s and pytest.approx(times_s))


def test_pixel_spacing_is_row_first_and_spacing_between_slices_makes_a_volume(tmp_path):
    image = read_image(files.dicom(tmp_path / "a.dcm", LOOP, PixelSpacing=[0.4, 0.3], SpacingBetweenSlices=2))
    assert image.spacing_mm == pytest.approx([0.3, 0.4, 2])
    np.testing.assert_array_equal(image.array, LOOP)


def biplane(path, left_has_echoes, right_has_echoes):
    screen = np.full((1, 80, 128), 5, np.uint8)
    screen[0, :4] = files.speckle(4, 128)  # the name
    screen[0, 70] = 255  # the trace
    screen[0, 12:54, 4:60] = LOOP[0, :42, :56] if left_has_echoes else 5
    screen[0, 10:58, 68:124] = LOOP[1, :, :56] if right_has_echoes else 5
    regions = [
        files.region((0, 64, 127, 79), (0.09, 0.05), spatial_format=4, data_type=10, units=(4, 0)),
        files.region((0, 8, 63, 60), (0.5, 0.5)),
        files.region((80, 20, 100, 40), (0.25, 0.3), data_type=2),
        files.region((64, 8, 127, 60), (0.25, 0.3)),
    ]
    return files.dicom(path, screen, SequenceOfUltrasoundRegions=regions)


@pytest.mark.parametrize(("left", "spacing_mm"), [(True, [0.5, 0.5]), (False, [0.25, 0.3])])
def test_a_biplane_screen_takes_the_scale_of_the_region_with_the_anatomy(tmp_path, left, spacing_mm):
    frames = read_frames(biplane(tmp_path / "a.dcm", left, not left))
    assert frames[0].spacing_mm[:2] == pytest.approx(spacing_mm)
    assert frames[0].array.shape == (1, 80, 128) and not frames.warnings


def test_of_two_images_only_one_is_kept_and_the_user_is_told_and_may_choose(tmp_path):
    path = biplane(tmp_path / "a.dcm", True, True)
    frames, left = read_frames(path), read_image(path, region=0)
    assert "--region 0" in frames.warnings[0] and frames[0].spacing_mm[0] == 0.25 and left.spacing_mm[0] == 0.5
    assert ndimage.find_objects(np.uint8(frames[0].array[0] != 5)) == [(slice(10, 58), slice(68, 124))]
    assert ndimage.find_objects(np.uint8(left.array[0] != 5)) == [(slice(12, 54), slice(4, 60))]
    with pytest.raises(UsdxError, match="no region 2"):
        read_image(path, region=2)


@pytest.mark.parametrize("planes", [LOOP[:, ::2, ::2], LOOP[:, :30], files.speckle(1, 96, 128)])
def test_calibration_that_does_not_fit_a_shrunk_cropped_or_enlarged_picture_is_not_trusted(tmp_path, planes):
    path = files.dicom(tmp_path / "a.dcm", planes, PixelSpacing=[0.4, 0.3], **WHOLE)
    with pytest.raises(ScaleError, match=r"does not fit.*--spacing"):
        require_scale(read_frames(path)[0])
    np.testing.assert_array_equal(voxels(read_frames(path, spacing_mm=[0.6, 0.8]))[:, 0], planes)


@pytest.mark.skipif(pydicom.__version__ < "3", reason="this sample came with pydicom 3")
def test_a_real_loop_that_was_shrunk_after_calibration_is_not_trusted():
    frames = read_frames(PYDICOM_SAMPLES / "examples_ybr_color.dcm")
    assert len(frames) == 30 and "does not fit" in frames[0].scale_doubt


def test_a_real_philips_screen_has_its_scale_and_loses_its_name_banner(data):
    frames = read_frames(data / "dicom/OBXXXX1A_rle_2frame.dcm")
    assert len(frames) == 2 and frames[0].spacing_mm[:2] == pytest.approx([0.262288] * 2, abs=1e-6)
    assert np.ptp(frames[0].array[0, :60]) == 0 < np.ptp(frames[0].array[0, 60:])


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian])
@pytest.mark.parametrize(
    "sign",
    [{"Manufacturer": "PMS QLab Cart Export"}, {"Manufacturer": "", "SOPClassUID": "1.2.840.113543.6.6.1.3.10002"}],
)
def test_a_qlab_export_with_no_uids_has_its_shape_three_spacings_and_times(tmp_path, syntax, sign):
    frames = read_frames(files.qlab(tmp_path / "a.dcm", VOLUMES, (0.8, 0.9, 0.6), syntax=syntax, **sign))
    np.testing.assert_array_equal(voxels(frames), VOLUMES)
    assert frames[1].spacing_mm == pytest.approx([0.8, 0.9, 0.6]) and frames.times_s == pytest.approx([0, 0.04])


def test_a_native_philips_volume_is_not_mistaken_for_its_preview(tmp_path):
    data_set = files.item()
    data_set.add_new(0x200D300D, "LO", "UDM_USD_DATATYPE_DIN_3D_ECHO")
    with pytest.raises(UsdxError, match="Cartesian"):
        read_frames(files.dicom(tmp_path / "a.dcm", LOOP, private=[(0x200D3016, "SQ", [data_set])], **WHOLE))


@pytest.mark.parametrize("mixed", [False, True])
def test_an_enhanced_volume_is_put_in_order_and_keeps_only_tissue(tmp_path, mixed):
    positions_mm = 10 - 0.7 * np.arange(5)
    path = files.enhanced(tmp_path / "a", VOLUMES, (0.5, 0.6), positions_mm, [1, 1.05], with_flow=mixed, shuffled=mixed)
    frames = read_frames(path)
    np.testing.assert_array_equal(voxels(frames), VOLUMES)
    assert frames[0].to_ras([2, 3, 4]) == pytest.approx([-6, 5.2, 7.2]) and frames.times_s == pytest.approx([0, 0.05])
