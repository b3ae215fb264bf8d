"""Saves a picture of each panel beside its views, on phantoms: python -m Testing.modules.screenshots OUT_DIR"""

import argparse
from pathlib import Path

import slicer

from Testing.host.faults import raising_swallowed_errors
from Testing.host.views import open_views, save_window
from Testing.modules import scenes


def sample(panel):
    panel.ui.sampleButton.click()
    scenes.finish(panel)


def region(panel):
    scenes.choose_vessel(panel)
    panel.ui.advancedSection.collapsed = False


def tissue_map(panel):
    panel.parameters.rfFile = panel.parameters.modelChoice = "demo"


def gland(panel):
    sample(panel)
    panel.ui.psaBox.value = 6.2


PICTURES = {
    "TrackingSegmentation": ("TrackingSegmentation", gland),
    "ProstateCAD": ("ProstateCAD", tissue_map),
    "LVLevelSet": ("LVLevelSet", sample),
    "LVLevelSet-region": ("LVLevelSet", region),
}


def save_pictures(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, (module, choose_input) in PICTURES.items():
        slicer.mrmlScene.Clear()
        with raising_swallowed_errors(), open_views() as views:
            panel = scenes.open_panel(module)
            choose_input(panel)
            slicer.util.setSliceViewerLayers(background=getattr(panel.parameters, "volume", None), fit=True)
            scenes.apply(panel)
            save_window(panel.parent, views, folder / f"{name}.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="OUT_DIR")
    folder = parser.parse_args().folder
    scenes.load_extension()
    save_pictures(folder)
