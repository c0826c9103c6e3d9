import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scratchforge.measure import MIN_DEFECT_AREA_PX, find_regions, measure_region


def compute_line_coordinates(direction_deg):
    """Return each pixel's distance along and across a line through the centre of a 160 px image."""
    y, x = np.indices((160, 160)) - 79.7
    angle = np.radians(direction_deg)
    return x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)


@given(st.floats(3, 177), st.floats(3, 14), st.sampled_from([-30, 12]))
def test_measure_region_recovers_geometry_of_rounded_bar(direction_deg, width_px, contrast):
    longitudinal_px, lateral_px = compute_line_coordinates(direction_deg)
    mask = np.hypot(lateral_px, np.maximum(np.abs(longitudinal_px) - 50, 0)) < width_px / 2
    (region,) = find_regions(mask)
    properties = measure_region(region, 100.0 + contrast * mask, mask)
    assert properties.width_px == pytest.approx(width_px, abs=1)
    assert properties.length_px == pytest.approx(100 + width_px, abs=5)
    assert properties.direction_deg == pytest.approx(direction_deg, abs=2.5)
    assert properties.segments == 1
    assert properties.contrast.intensity_difference == contrast
    assert not properties.contrast.is_shallow


@given(st.floats(10, 35), st.floats(1.2, 2.4))
def test_hairline_width_has_subpixel_accuracy(direction_deg, width_px):
    longitudinal_px, lateral_px = compute_line_coordinates(direction_deg)
    mask = (np.abs(lateral_px) < width_px / 2) & (np.abs(longitudinal_px) < 70)
    (region,) = find_regions(mask)
    assert measure_region(region, 100.0 + 20 * mask, mask).width_px == pytest.approx(width_px, abs=0.15)


def test_contrast_ring_excludes_neighbouring_scratch():
    mask = np.zeros((40, 60), bool)
    mask[15:18, 5:55] = mask[22:25, 5:55] = True
    contrasts = [measure_region(region, 100.0 + 50 * mask, mask).contrast for region in find_regions(mask)]
    assert contrasts == [(50, 0), (50, 0)]


def test_find_regions_skips_components_below_minimum_area():
    mask = np.zeros((20, 20), bool)
    mask[2, :7] = mask[10, :8] = True
    assert [region.mask.sum() for region in find_regions(mask)] == [7, 8]
    assert [region.mask.sum() for region in find_regions(mask, MIN_DEFECT_AREA_PX)] == [8]
