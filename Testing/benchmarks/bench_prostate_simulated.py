"""Xu's table 5.1 on the simulator: 100 training and 100 test images at each contrast. It takes about ten minutes."""

from dataclasses import replace

import numpy as np

from Testing.benchmarks.measure import print_table
from usdx_logic.evaluation.contours import score_contour
from usdx_logic.phantoms.trus import CONTRASTS_DB, trus_exam
from usdx_logic.prostate import THESIS, Case, ProstateSettings, segment_prostate, train_gland_model

IMAGES, TUNING_IMAGES = 100, 12
ALONE = ProstateSettings(features=("srad",), fit_start=False, separation_weight=4, max_iterations=120)
MEASURES = {
    "MD, mm": "md_mm",
    "MAD, mm": "mad_mm",
    "MAXD, mm": "maxd_mm",
    "SEN": "sensitivity",
    "ACC": "accuracy",
    "AO": "area_overlap",
    "MSE": "mse",
}


def loose_box(exam):
    """A third too large, so that the ellipse in it encloses the gland."""
    box = np.reshape(exam.box, (2, 3))
    return box.mean(axis=0) + 1.35 * (box - box.mean(axis=0))


def no_box(_exam):
    return None


def mean_scores(exams, box_of, model, settings, device):
    """The mean of each of MEASURES, and the start's area overlap."""
    found = []
    for exam in exams:
        result = segment_prostate(exam.image, box_of(exam), model, settings=settings, device=device)
        scores = score_contour(exam.image.with_array(result.mask), exam.mask)
        start = (result.start_mask & exam.mask).sum() / (result.start_mask | exam.mask).sum()
        found.append([*(getattr(scores, name) for name in MEASURES.values()), start])
    return dict(zip([*MEASURES, "Start's AO"], np.mean(found, axis=0), strict=True))


def rows(contrast, device):
    exams = [trus_exam(dimensions=2, contrast=contrast, spacing_mm=0.3, seed=seed) for seed in range(2 * IMAGES)]
    training, test = exams[:IMAGES], exams[IMAGES:]
    model = train_gland_model([Case(exam.image, exam.mask) for exam in training], validate=False, device=device).model

    def tuned(settings, box_of, edge_weights):
        """The length term that does best on training images."""
        choices = [replace(settings, edge_weight=weight) for weight in edge_weights]
        return max(choices, key=lambda each: mean_scores(training[:TUNING_IMAGES], box_of, model, each, device)["AO"])

    free, alone = ProstateSettings(prior_weight=0), replace(ALONE, prior_weight=0)
    held = tuned(replace(ALONE, prior_weight=4), loose_box, (0.1, 0.2, 0.35))
    for title, box_of, settings, count in [
        ("Defaults, no box", no_box, ProstateSettings(), IMAGES),
        ("no prior", no_box, tuned(free, no_box, (0.02, 0.1, 0.3)), IMAGES),
        ("Level set alone", loose_box, held, IMAGES),
        ("no prior", loose_box, tuned(alone, loose_box, (0.1, 0.2, 0.35, 0.5, 0.7)), IMAGES),
        ("As printed, 10 images", loose_box, THESIS, 10),
    ]:
        scores = mean_scores(test[:count], box_of, model, settings, device)
        yield [contrast, title, settings.edge_weight, *(f"{value:.3f}" for value in scores.values())]


def main(device):
    header = ["Contrast", "Method", "Edge weight", *MEASURES, "Start's AO"]
    print_table("Prostate: simulated", header, (row for contrast in CONTRASTS_DB for row in rows(contrast, device)))
