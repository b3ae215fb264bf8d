"""Masks as files that Slicer opens as segmentations."""

from usdx_logic.image import Image
from usdx_logic.io.images import StrPath, write_image


def write_segmentation(mask: Image, path: StrPath, name: str, colour: tuple[float, float, float]) -> None:
    """One segment on the mask's whole grid. Formats other than NRRD get a plain 0 and 1 label image."""
    header = {
        "Segmentation_MasterRepresentation": "Binary labelmap",
        "Segmentation_ContainedRepresentationNames": "Binary labelmap|",
        "Segmentation_ReferenceImageExtentOffset": "0 0 0",
        "Segment0_ID": name.replace(" ", "_"),
        "Segment0_Name": name,
        "Segment0_Color": " ".join(map(str, colour)),
        "Segment0_Layer": "0",
        "Segment0_LabelValue": "1",
        "Segment0_Extent": " ".join(f"0 {size - 1}" for size in mask.size_ijk),
    }
    write_image(mask, path, header=header if str(path).endswith(".nrrd") else None)
