"""What the modules add to the library's time for a region and a gland, in the test host, with no views drawn."""

from Testing.benchmarks.measure import device_name, print_table, size_of, timed
from usdx_logic.levelset import RegionSettings, seed_mask, segment_region
from usdx_logic.phantoms import trus_exam
from usdx_logic.phantoms.blob import noisy_blob
from usdx_logic.prostate import segment_prostate

GREYS, SEED_RADIUS_MM = (100, 200), 2.0


def main(device):
    from Testing.modules import scenes

    scenes.load_extension()
    print_table("Through the modules, in seconds", ["Job", "Library", "Logic", "Panel"], rows(scenes, device))


def rows(scenes, device):
    import slicer

    for job, images in (
        (region, (noisy_blob(side, seed=4)[0].with_spacing([0.9] * 3) for side in (64, 256))),
        (gland, (trus_exam(dimensions=axes, spacing_mm=mm, seed=7).image for axes, mm in ((2, 0.2), (3, 0.4)))),
    ):
        for image in images:
            slicer.mrmlScene.Clear()
            panel, by_library, by_logic = job(scenes, image, scenes.add_volume(image), device)
            panel.parameters.device = device_name(device)
            ways = by_library, by_logic, lambda panel=panel: scenes.apply(panel)
            yield f"A {job.__name__} in {size_of(image)}", *(f"{timed(way)[0]:.2f}" for way in ways)


def region(scenes, image, volume, device):
    panel, middle = scenes.open_panel("LVLevelSet"), image.size_ijk // 2
    seeds = scenes.add_points(image.to_ras(middle))
    scenes.choose(panel.ui.modeBox, "Any structure, from seeds")
    panel.ui.volumeSelector.setCurrentNode(volume)
    panel.ui.startSelector.setCurrentNode(seeds)
    panel.ui.lowestIntensityBox.value, panel.ui.highestIntensityBox.value = GREYS
    settings = RegionSettings(intensity_range=GREYS)
    return (
        panel,
        lambda: segment_region(image, seed_mask(image, [(*middle, SEED_RADIUS_MM)]), settings, device=device),
        lambda: panel.logic.segmentRegion(volume, seeds, intensity_range=GREYS, device=device_name(device)),
    )


def gland(scenes, image, volume, device):
    panel = scenes.open_panel("TrackingSegmentation")
    panel.ui.volumeSelector.setCurrentNode(volume)
    return (
        panel,
        lambda: segment_prostate(image, device=device),
        lambda: panel.logic.segment(volume, device=device_name(device)),
    )
