"""The level set against SimpleITK's ThresholdSegmentationLevelSetImageFilter."""

import numpy as np
from scipy import ndimage

from Testing.benchmarks.measure import peak_bytes, print_table, timed
from Testing.real_data import real_data_folder
from usdx_logic.evaluation.overlap import dice
from usdx_logic.levelset import SPEEDS, EllipsoidPrior, RegionSettings, Threshold, evolve, seed_mask
from usdx_logic.levelset.front import Front
from usdx_logic.phantoms.blob import noisy_blob

# File, seed, range of grey, and the iterations given to the peer
REAL_CASES = [
    ("aneurysm.nrrd", (110, 104, 158, 3), (60, 300), 1000),
    ("brain_t1.nii.gz", (71, 86, 36, 3), (138, 255), 500),
]


def main(device):
    header = ["Case", "USDx, s", "Iterations", "SimpleITK, s", "Iterations", "Dice between them", "Times sooner"]
    print_table("To the same mask", header, against_simpleitk(device))
    header = ["Speed", "s", "Iterations", "ns a front voxel", "Dice with the truth"]
    print_table("Every speed on the 160-cube", header, every_speed(device))
    header = ["Cube", "Seed to end, s", "ns a front voxel", "One iteration on a ball of 20 mm, ms", "Bytes a voxel"]
    print_table("Sizes", header, sizes(device))


def against_simpleitk(device):
    try:
        from Testing.benchmarks.peers import simpleitk_threshold
        from usdx_logic import read_image
    except ImportError:
        return
    image, _ = noisy_blob(160, seed=1)
    start = seed_mask(image, [(80, 80, 80, 10)])
    ours_s, ours = timed(lambda: evolve(image, start, Threshold(100, 200), device=device))
    peer = simpleitk_threshold(image, start, 100, 200)
    for iterations in range(350, 1000, 25):  # the peer is timed for the fewest iterations that get it there
        peer_s, theirs = timed(lambda n=iterations: peer(n), repeats=1, warm_up=False)
        if dice(theirs, ours.mask) >= 0.99:
            break
    yield race_row("Noisy 160-cube", ours_s, ours, peer_s, iterations, theirs)

    for name, seed, limits, iterations in REAL_CASES:
        if (path := real_data_folder() / "levelset" / name).exists():
            yield race_on_real_case(device, read_image(path), seed, limits, iterations, simpleitk_threshold)


def race_on_real_case(device, image, seed, limits, iterations, make_peer):
    """The peer is far from done after its iterations, so ours is stopped when it has come as far."""
    start = seed_mask(image, [seed])
    peer = make_peer(image, start, *limits)
    peer_s, theirs = timed(lambda: peer(iterations), repeats=1, warm_up=False)

    def ours(most=2000):
        return evolve(image, start, Threshold(*limits), max_iterations=most, device=device)

    enough = next((n for n in range(12, 700, 12) if ours(n).mask.sum() >= theirs.sum()), 2000)
    whole_s, whole = timed(ours, repeats=3)
    name = f"{image.name} (to its end: {whole_s:.2f} s, {whole.iterations} iterations)"
    return race_row(name, *timed(lambda: ours(enough), repeats=3), peer_s, iterations, theirs)


def race_row(name, ours_s, ours, peer_s, iterations, theirs):
    overlap = dice(ours.mask, theirs)
    return (
        name,
        f"{ours_s:.3f}",
        ours.iterations,
        f"{peer_s:.1f}",
        iterations,
        f"{overlap:.3f}",
        f"{peer_s / ours_s:.0f}",
    )


def iteration_s(device, image, start, speed):
    """The time of one iteration, the host's share included, and the size of the front."""
    front = Front(device, device.upload(image.array), image.spacing_mm, device.upload(start))
    term = speed.bind(front)
    return timed(lambda: front.advance(term, 1e-3, 6))[0] / 6, len(front.awake)


def every_speed(device):
    image, truth = noisy_blob(160, seed=1)
    start = ndimage.binary_erosion(truth, iterations=4)
    speeds = {name: make(RegionSettings(intensity_range=(100, 200))) for name, make in SPEEDS.items()}
    speeds["threshold + 0.1 ellipsoid"] = speeds["threshold"] + 0.1 * EllipsoidPrior()
    for name, speed in speeds.items():
        shown = image.with_array(200 - image.array) if name == "darker-inside" else image
        seconds, result = timed(lambda s=speed, i=shown: evolve(i, start, s, device=device), repeats=3)
        step_s, voxels = iteration_s(device, shown, start, speed)
        yield (
            name,
            f"{seconds:.3f}",
            result.iterations,
            f"{1e9 * step_s / voxels:.0f}",
            f"{dice(result.mask, truth):.4f}",
        )


def sizes(device):
    for size in (64, 128, 256, 384):
        image, truth = noisy_blob(size, seed=2)
        start, ball = (seed_mask(image, [(*[size // 2] * 3, radius_mm)]) for radius_mm in (size / 16, 20))

        def job(image=image, start=start):
            return evolve(image, start, Threshold(100, 200), device=device)

        seconds, _ = timed(job, repeats=3)
        step_s, voxels = iteration_s(device, image, truth, Threshold(100, 200))
        ball_s, _ = iteration_s(device, image, ball, Threshold(100, 200))
        memory = peak_bytes(job) / np.prod(truth.shape)
        yield size, f"{seconds:.3f}", f"{1e9 * step_s / voxels:.0f}", f"{1e3 * ball_s:.2f}", f"{memory:.1f}"
