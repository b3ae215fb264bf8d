import csv
import json

import numpy as np
import pytest
from scipy import stats

from Testing import sample_files as files
from usdx_logic import Image, write_image
from usdx_logic.cli import main

GRID = np.diag([0.5, 1.0, 2.0, 1.0])


def evaluate(results, references, *options):
    output = results.parent / "scores"
    assert main(["evaluate", str(results), str(references), "-o", str(output), *options]) == 0
    with (output / "evaluation.csv").open(encoding="utf-8-sig", newline="") as file:
        return json.loads((output / "measurements.json").read_text()), list(csv.DictReader(file))


def block(first_i, last_i):
    """20 mm along J and K, so that each step of I adds 0.2 mL."""
    mask = np.zeros((14, 30, 80), np.uint8)
    mask[2:12, 5:25, first_i:last_i] = 1
    return mask


def cropped_segmentation(path, first_i, last_i):
    grid = GRID.copy()
    grid[:3, 3] = GRID[:3, :3] @ [first_i, 5, 2]
    layer = np.ones((10, 20, last_i - first_i), np.uint8)
    return files.layered_segmentation(path, grid, [0 * layer, layer], [("Lesion", 0, 1), ("Gland", 1, 1)])


def test_volumes_get_regression_bland_altman_a_paired_t_test_and_plots(tmp_path):
    measured, reference = np.array([101.0, 152, 88, 203, 140]), np.array([100.0, 145, 90, 190, 131])
    (tmp_path / "a.csv").write_text("case,edv_ml\n" + "".join(f"p{n},{ml}\n" for n, ml in enumerate(measured)))
    rows = [f"p{n};{ml:.1f} mL\n".replace(".", ",") for n, ml in enumerate(reference)]
    (tmp_path / "b.csv").write_text("Patient;EDV\n" + "".join(rows[::-1]) + "<i>other</i>;5\n")
    record, table = evaluate(tmp_path / "a.csv", tmp_path / "b.csv")

    found, differences = record["agreement"]["edv_ml"], measured - reference
    t = differences.mean() / differences.std(ddof=1) * np.sqrt(5)
    assert (found["slope"], found["intercept"]) == pytest.approx(np.polyfit(reference, measured, 1))
    assert found["r"] == pytest.approx(np.corrcoef(reference, measured)[0, 1])
    assert found["limits"] == pytest.approx(5.6 + np.array([-1.96, 1.96]) * differences.std(ddof=1))
    assert (found["n"], found["bias"], found["bias_p_value"]) == pytest.approx((5, 5.6, 2 * stats.t.sf(t, 4)))
    assert table[1] == {"case": "p1", "mask": "", "edv_ml": "152.0", "reference_edv_ml": "145.0"}
    page = (tmp_path / "scores/report.html").read_text(encoding="utf-8")
    assert page.count("data:image/png") == 2 and "no result: &lt;i&gt;other" in page


def test_identical_numbers_leave_the_t_test_undefined(tmp_path):
    (tmp_path / "a.csv").write_text("case,volume_ml\na,1\nb,2\nc,4\n")
    found = evaluate(tmp_path / "a.csv", tmp_path / "a.csv")[0]["agreement"]["volume_ml"]
    assert (found["bias"], found["bias_p_value"]) == (0, None)


def test_masks_meet_in_space_whichever_is_cropped_and_an_empty_result_counts(tmp_path):
    (results := tmp_path / "results").mkdir()
    (references := tmp_path / "references").mkdir()
    write_image(Image(block(10, 50), GRID), results / "a.nii.gz")
    cropped_segmentation(references / "a_gt.seg.nrrd", 14, 54)
    write_image(
        Image(np.ones((10, 20, 20), bool), GRID @ [[1, 0, 0, 10], [0, 1, 0, 5], [0, 0, 1, 2], [0, 0, 0, 1]]),
        results / "b.nrrd",
    )
    write_image(Image(block(10, 70), GRID), references / "b_gt.mha")
    write_image(Image(block(0, 0), GRID), results / "c.nrrd")
    write_image(Image(block(10, 20), GRID), references / "c_gt.nrrd")
    record, table = evaluate(results, references, "--segment", "gland")

    def column(name):
        return [float(row[name]) if row[name] else None for row in table]

    assert column("dice") == pytest.approx([0.9, 0.5, 0])
    assert column("hd95_mm") == pytest.approx([2, 19.3, None], abs=0.7)
    assert column("volume_ml") == pytest.approx([8, 4, 0]) and column("reference_volume_ml") == pytest.approx(
        [8, 12, 2]
    )
    assert record["masks"]["dice"]["mean"] == pytest.approx(1.4 / 3) and "do not overlap" in record["warnings"][0]


def test_masks_with_no_scale_give_overlap_and_no_millimetres(tmp_path):
    result, reference = (files.nrrd(tmp_path / f"{first}.nrrd", block(first, first + 40)) for first in (10, 14))
    record, (row,) = evaluate(result, reference)
    assert float(row["dice"]) == pytest.approx(0.9) and "--spacing" in record["warnings"][0]
    assert not [name for name in row if name.endswith(("_mm", "_ml"))]
    assert float(evaluate(result, reference, "--spacing", "0.5", "1", "2")[1][0]["volume_ml"]) == pytest.approx(8)


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("case,ef\na,0.55", "fraction"),
        ("case,esv\na,50", "neither a mask nor a quantity"),
        ("case,ef\nb,50\nc,50", "no reference of that name"),
        ("case,ef\na,50\na,51", "twice"),
    ],
)
def test_references_that_cannot_be_used_are_refused(tmp_path, capsys, reference, cause):
    (tmp_path / "a.csv").write_text("case,ef_percent\na,55\n")
    (tmp_path / "b.csv").write_text(reference)
    assert main(["evaluate", str(tmp_path / "a.csv"), str(tmp_path / "b.csv"), "-o", str(tmp_path / "out")]) == 2
    assert cause in capsys.readouterr().err and not (tmp_path / "out").exists()
