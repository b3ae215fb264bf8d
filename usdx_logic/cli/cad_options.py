"""Options that the `usdx cad` commands share."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from usdx_logic.rf import FeatureSettings, TissueModel


def add_probe(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--probe", type=Path, metavar="FILE.json", help="what the RF itself does not say of its probe")


def add_feature_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--roi", nargs=2, type=int, metavar=("SAMPLES", "LINES"), help="the size of an ROI (100 10)")
    parser.add_argument("--envelope", choices=["band-pass", "three-sample"], help="the detector (band-pass)")
    parser.add_argument("--nakagami", choices=["likelihood", "moments"], help="how m is fitted (likelihood)")


def add_mapping(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", metavar="FILE", help="a trained model, or demo for the one trained on a phantom")
    parser.add_argument(
        "--feature", action="append", default=[], metavar="NAME", help="also write this map, such as entropy_0"
    )
    parser.add_argument("--step", nargs=2, type=int, metavar=("SAMPLES", "LINES"), help="between ROIs (half an ROI)")
    parser.add_argument("--pixel", type=float, metavar="MM", help="the pixel size (600 pixels along the longer side)")
    add_feature_settings(parser)


def load_model(options: argparse.Namespace) -> TissueModel | None:
    from usdx_logic.rf import TissueModel

    return TissueModel.load(options.model) if options.model else None


def feature_settings(options: argparse.Namespace, defaults: FeatureSettings) -> FeatureSettings:
    roi_samples, roi_lines = options.roi or (defaults.roi_samples, defaults.roi_lines)
    envelope, fit = options.envelope or defaults.envelope, options.nakagami or defaults.nakagami_fit
    return replace(defaults, roi_samples=roi_samples, roi_lines=roi_lines, envelope=envelope, nakagami_fit=fit)


def mapper_options(options: argparse.Namespace, model: TissueModel | None) -> dict[str, Any]:
    from usdx_logic.rf import FeatureSettings

    settings = feature_settings(options, model.settings if model else FeatureSettings())
    step_samples, step_lines = options.step or (settings.step_samples, settings.step_lines)
    features = ("nakagami_m", *options.feature)
    settings = replace(settings, features=features, step_samples=step_samples, step_lines=step_lines)
    return {"settings": settings, "pixel_mm": options.pixel, "device": options.device}
