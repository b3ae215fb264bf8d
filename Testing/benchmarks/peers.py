"""The peer of the level set."""

import numpy as np
import SimpleITK as sitk


def simpleitk_threshold(image, start, lower, upper):
    """A function from a number of iterations to the mask. Scalings are the filter's defaults."""
    features = sitk.GetImageFromArray(image.array.astype(np.float32))
    features.SetSpacing(image.spacing_mm.tolist())
    initial = sitk.GetImageFromArray(start.astype(np.uint8))
    initial.CopyInformation(features)
    initial = sitk.SignedMaurerDistanceMap(initial, insideIsPositive=False, squaredDistance=False, useImageSpacing=True)
    level_set = sitk.ThresholdSegmentationLevelSetImageFilter()
    level_set.SetLowerThreshold(float(lower))
    level_set.SetUpperThreshold(float(upper))
    level_set.SetMaximumRMSError(0)

    def mask_after(iterations):
        level_set.SetNumberOfIterations(iterations)
        return sitk.GetArrayFromImage(level_set.Execute(initial, features)) <= 0

    return mask_after
