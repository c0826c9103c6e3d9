"""Measurements on images and masks: confusion counts, region shape, contrast and texture."""

from scratchforge.measure.confusion import ConfusionCounts
from scratchforge.measure.contrast import Contrast, ContrastProbe
from scratchforge.measure.regions import MIN_DEFECT_AREA_PX, Region, RegionProperties, find_regions, measure_region

__all__ = [
    "MIN_DEFECT_AREA_PX",
    "ConfusionCounts",
    "Contrast",
    "ContrastProbe",
    "Region",
    "RegionProperties",
    "find_regions",
    "measure_region",
]
