"""Correction of scratch settings, so that rendered scratches measure the same as the photographed ones.

`fit` measures scratches after a lens and a light have changed them. The renderer applies its own lens and light, so the
measured values cannot be requested directly. Preview renders show the difference that is to be corrected.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scratchforge.data import LabelledImage
from scratchforge.evaluate.calibration.calibrated_recipe import round_floats
from scratchforge.evaluate.calibration.preview import render_preview
from scratchforge.render.geometry_buffer import GeometryBuffer
from scratchforge.render.labels import compute_labels
from scratchforge.scenes import Recipe, sample_scene
from scratchforge.textures import ScratchStatistics
from scratchforge.textures.defects.distribution import ScratchMeasurement
from scratchforge.textures.defects.measurement import measure_scratches

_CONTRAST_PREVIEW_COUNT, _PROFILE_PREVIEW_COUNT = 8, 16
_PREVIEW_WINDOW_PX = 256
_MIN_PROFILE_VARIANCE = 0.3  # Corresponds to an edge level of about 0.04.
_EDGE_LEVEL_BOUNDS = (0.01, 0.7)
# Fraction of the variance error that is corrected. Twenty scratches determine their edge level only to about 0.05.
_VARIANCE_CORRECTION_FRACTION = 0.4
_COLOUR_GAIN_BOUNDS, _CONTRAST_GAIN_BOUNDS = (0.5, 2.5), (0.15, 2.5)
_WIDTH_QUANTILES = (0.03, 0.97)
_PROFILE_KEYS = {"profile", "edge_level", "variation"}


class _Preview(NamedTuple):
    labelled: LabelledImage
    requested_contrasts: list[float]  # The requested contrast of each groove.
    measured_contrasts: list[float]  # The measured contrast of each visible scratch.


class _Corrections(NamedTuple):
    edge_level: float  # The corrected value of `scratches.edge_level`.
    contrast_gain: float  # The factor on the requested contrast.


def match_scratch_appearance(recipe: Recipe) -> Recipe:
    """Correct a recipe so that its renders show the contrast of its fitted scratch distribution.

    Thin scratches also get a Gaussian profile of matching sharpness, as their measured profile is mostly lens blur.

    Args:
        recipe: A recipe whose `scratches` were fitted to photographs.

    Returns:
        The recipe with a scaled `grooves.colour` and, for thin scratches, a new profile.
    """
    statistics = recipe.scratches
    if statistics.is_thin:
        recipe = recipe.replace(scratches=ScratchStatistics().model_dump(include=_PROFILE_KEYS))
        recipe = recipe.replace(scratches={"edge_level": _estimate_corrections(recipe, statistics).edge_level})
    gain = _estimate_colour_gain(recipe)
    return recipe.replace(grooves={"colour": [round_floats(gain * bound) for bound in recipe.grooves.colour]})


def match_scratch_ranges(recipe: Recipe, statistics: ScratchStatistics) -> Recipe:
    """Match the width, polarity, contrast and sharpness of the scratch styles in `recipe` to `statistics`.

    A fitted distribution reproduces the labelled connected components, which may be fragments of longer scratches. This
    recipe instead renders complete scratches, which the lighting then fragments.

    Args:
        recipe: The recipe to adjust.
        statistics: The scratch distribution fitted to the photographs.

    Returns:
        The recipe with new `scratches` ranges, and no measurements of individual scratches.
    """
    widths_px = _repeat_magnitudes_by_length(statistics.measurements, "width_px")
    ranges = {
        "photographs": (),
        "bright_share": statistics.measured_bright_fraction,
        "width_px": np.quantile(widths_px, _WIDTH_QUANTILES).tolist(),
    }
    recipe = recipe.replace(scratches=ranges)
    corrections = _estimate_corrections(recipe, statistics)
    contrast_range = [round(corrections.contrast_gain * bound, 1) for bound in recipe.scratches.contrast]
    return recipe.replace(scratches={"edge_level": corrections.edge_level, "contrast": contrast_range})


def _render_previews(recipe: Recipe, count: int) -> list[_Preview]:
    """Render and label a window of each of the first `count` scenes of `recipe`, with `clean_share` set to 0."""
    preview_recipe = recipe.replace(view={"window_px": _PREVIEW_WINDOW_PX}, clean_share=0)
    previews = []
    for index in range(count):
        scene = sample_scene(preview_recipe, index)
        image = render_preview(scene, GeometryBuffer(scene))
        labelled, records = compute_labels(scene, image, recipe.labels)
        requested_contrasts = [groove.scratch.contrast for groove in scene.grooves]
        previews.append(_Preview(labelled, requested_contrasts, [record["contrast"] for record in records]))
    return previews


def _estimate_colour_gain(recipe: Recipe) -> float:
    """Return the ratio of the median requested contrast to the median rendered contrast."""
    previews = _render_previews(recipe, _CONTRAST_PREVIEW_COUNT)
    requested_magnitudes = [abs(contrast) for preview in previews for contrast in preview.requested_contrasts]
    measured_magnitudes = [abs(contrast) for preview in previews for contrast in preview.measured_contrasts]
    if not measured_magnitudes:
        return 1.0
    return float(
        np.clip(np.median(requested_magnitudes) / max(1, np.median(measured_magnitudes)), *_COLOUR_GAIN_BOUNDS)
    )


def _estimate_corrections(recipe: Recipe, statistics: ScratchStatistics) -> _Corrections:
    """Return the edge level and contrast gain that match the scratches in previews of `recipe` to `statistics`."""
    previews = _render_previews(recipe, _PROFILE_PREVIEW_COUNT)
    scratch_measurements = [
        scratch_measurement for preview in previews for scratch_measurement in measure_scratches(preview.labelled)
    ]
    rendered_edge_levels = [edges.edge_level for _, edges in scratch_measurements if edges]
    if not rendered_edge_levels:
        return _Corrections(recipe.scratches.edge_level, contrast_gain=1.0)
    edge_level = _correct_edge_level(
        requested=recipe.scratches.edge_level,
        rendered=float(np.median(rendered_edge_levels)),
        photographed=statistics.edge_level,
    )
    photographed_contrast = np.median(_repeat_magnitudes_by_length(statistics.measurements, "contrast"))
    rendered_contrast = np.median(
        _repeat_magnitudes_by_length([measurement for measurement, _ in scratch_measurements], "contrast")
    )
    contrast_gain = np.clip(photographed_contrast / max(1, rendered_contrast), *_CONTRAST_GAIN_BOUNDS)
    return _Corrections(edge_level, float(contrast_gain))


def _correct_edge_level(*, requested: float, rendered: float, photographed: float) -> float:
    """Return the `requested` edge level, corrected so that the `rendered` level approaches the `photographed` level.

    A Gaussian profile's variance is proportional to -1 / ln(edge level), and lens blur adds a constant to it.
    """
    edge_levels = np.clip([requested, rendered, photographed], *_EDGE_LEVEL_BOUNDS)
    requested_variance, rendered_variance, photographed_variance = -1 / np.log(edge_levels)
    variance = requested_variance + _VARIANCE_CORRECTION_FRACTION * (photographed_variance - rendered_variance)
    variance = np.clip(variance, _MIN_PROFILE_VARIANCE, max(_MIN_PROFILE_VARIANCE, photographed_variance))
    return round(float(np.exp(-1 / variance)), 3)


def _repeat_magnitudes_by_length(measurements: Sequence[ScratchMeasurement], field_name: str) -> np.ndarray:
    """Return the absolute value of `field_name` once per pixel of scratch length, for length-weighted quantiles."""
    magnitudes = [abs(getattr(measurement, field_name)) for measurement in measurements]
    repeat_counts = [1 + int(measurement.length_px) for measurement in measurements]
    return np.repeat(magnitudes, repeat_counts)
