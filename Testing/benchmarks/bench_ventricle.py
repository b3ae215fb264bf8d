"""The ventricle in 3D: accuracy on phantoms that were not tuned on, and steadiness on the real exam."""

import numpy as np

from Testing.benchmarks.measure import print_agreement, print_table
from Testing.real_data import real_data_folder
from usdx_logic import Image
from usdx_logic.cardiac import segment_lv
from usdx_logic.evaluation.overlap import dice
from usdx_logic.phantoms import echo_exam, echo_loop

HELD_OUT_EXAMS, HELD_OUT_LOOPS = range(700, 724), range(800, 812)  # none of these seeds was tuned on


def permuted(image, axes):
    return Image(image.array.transpose(axes), np.diag([*image.spacing_mm[::-1][list(axes)][::-1], 1]))


def with_gain(image, gain):
    return image.with_array((gain * image.array).clip(0, 255).round().astype(np.uint8))


STORAGE = {
    "as it is": lambda image: image,
    "I flipped": lambda image: image.with_array(image.array[:, :, ::-1]),
    "J flipped": lambda image: image.with_array(image.array[:, ::-1]),
    "K flipped": lambda image: image.with_array(image.array[::-1]),
    "I and K swapped": lambda image: permuted(image, (2, 1, 0)),
    "axes rolled": lambda image: permuted(image, (1, 2, 0)),
    "gain 0.8": lambda image: with_gain(image, 0.8),
    "gain 1.2": lambda image: with_gain(image, 1.2),
    "padded with 13": lambda image: image.with_array(np.where(image.array == 0, 13, image.array)),
}


def real_exam():
    from usdx_logic import read_image

    return [read_image(real_data_folder() / "echo3d" / f"patient07_{phase}.nrrd") for phase in ("ED", "ES")]


def main(device):
    overlaps, measured, true, contrasts = [], [], [], []
    for exam in map(echo_exam, HELD_OUT_EXAMS):
        result = segment_lv(exam.frames, device=device)
        overlaps.append(list(map(dice, result.masks, exam.masks)))
        measured.append(result.volumes_ml)
        true.append(exam.volumes_ml)
        contrasts.append(border_contrast(exam.frames[0], result.masks[0]))
    rows = [
        (phase, f"{np.mean(d):.3f}", f"{np.min(d):.3f}")
        for phase, d in zip(("ED", "ES"), np.transpose(overlaps), strict=True)
    ]
    print_table(f"{len(true)} phantom exams", ["Phase", "Mean Dice", "Lowest"], rows)
    print_agreement("Against the truth", measured, true)
    print("\nBorder contrast of the phantoms, least, median and most:", np.percentile(contrasts, [0, 50, 100]).round(2))

    header = ["Seed", "True EF", "EF error", "Curve error, % of EDV", "less its mean", "ED, ES frames off"]
    print_table("Beating phantoms of 20 frames", header, (loop_row(seed, device) for seed in HELD_OUT_LOOPS))

    if real_data_folder().is_dir():
        frames = real_exam()
        results = {name: segment_lv(list(map(store, frames)), device=device) for name, store in STORAGE.items()}
        plain = results["as it is"]
        rows = [
            (
                name,
                *(f"{ml:.1f} ({ml / was - 1:+.1%})" for ml, was in zip(r.volumes_ml, plain.volumes_ml, strict=True)),
                f"{r.ef_percent:.1f}",
            )
            for name, r in results.items()
        ]
        print_table("The real exam", ["Stored", "EDV, mL", "ESV, mL", "EF, %"], rows)
        print(f"\nBorder contrast of the real exam: {border_contrast(frames[0], plain.masks[0]):.2f}")


def border_contrast(image, mask):
    """How hard an image is: the difference between 5 mm shells outside and inside the contour, over their pooled SD."""
    from scipy import ndimage

    box = tuple(slice(max(s.start - 10, 0), s.stop + 10) for s in ndimage.find_objects(mask.view(np.uint8))[0])
    grey, mask = image.array[box], mask[box]
    outside, inside = (
        grey[side & (ndimage.distance_transform_edt(side, image.spacing_mm[::-1]) < 5) & (grey > 0)]
        for side in (~mask, mask)
    )
    return (outside.mean() - inside.mean()) / np.sqrt((outside.var() + inside.var()) / 2)


def loop_row(seed, device):
    loop = echo_loop(seed, frames=20, spacing_mm=1.1)
    result = segment_lv(loop.frames, times_s=loop.times_s, device=device)
    errors = 100 * np.subtract(result.volumes_ml, loop.volumes_ml) / max(loop.volumes_ml)
    frames_off = np.subtract(
        [result.ed_frame, result.es_frame], [np.argmax(loop.volumes_ml), np.argmin(loop.volumes_ml)]
    )
    return (
        seed,
        f"{loop.ef_percent:.0f}",
        f"{result.ef_percent - loop.ef_percent:+.1f}",
        f"{np.sqrt(np.mean(errors**2)):.1f}",
        f"{errors.std():.1f}",
        ", ".join(map(str, (frames_off + 10) % 20 - 10)),
    )
