"""`fit`: estimate the scratch distribution from labelled photographs."""

from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import numpy as np

from scratchforge.data import DatasetItem, DatasetLike, map_images, open_dataset
from scratchforge.data.bit_depth import assign_bit_depth, choose_bit_depth
from scratchforge.data.images import open_image_file
from scratchforge.runtime.errors import InputError
from scratchforge.runtime.files import PathLike, write_document
from scratchforge.runtime.outputs import require_replaceable_file
from scratchforge.runtime.plots import write_figure
from scratchforge.textures.defects.distribution import ScratchMeasurement, ScratchStatistics
from scratchforge.textures.defects.measurement import EdgeStatistics, measure_scratches
from scratchforge.textures.defects.scratch import MULTI_GROOVE_STYLES, Style

_MIN_MULTI_GROOVE_MASK_WIDTH_PX = 10

# `spread` is (_PHOTOGRAPH_SATURATION_COUNT / scratched photographs) ** _SPREAD_EXPONENT, from 1 to _MAX_SPREAD.
_PHOTOGRAPH_SATURATION_COUNT = 100
_SPREAD_EXPONENT = 0.3
_MAX_SPREAD = 2

_EDGE_QUANTILES = (0.15, 0.5, 0.85)
_EDGE_LEVEL_RANGE = (0.05, 0.6)
_MAX_VARIATION = 0.6

# The keys that `fit` always writes. It adds the fields of EdgeStatistics if it could measure them.
_REQUIRED_OUTPUT_KEYS = frozenset({"photographs", "spread", "profile", "styles"})
_PLOT_SIZE_IN = (11, 5)
_HISTOGRAM_BIN_COUNT = 12
_AXIS_LABELS = {
    "width_px": "width (px)",
    "contrast": "contrast (8-bit intensity)",
    "length_px": "length (px)",
    "direction_deg": "direction (°)",
    "segments": "segments",
    "count": "scratches per photograph",
}


def fit(photos: DatasetLike, out: PathLike | None = None, *, bit_depth: int | None = None) -> ScratchStatistics:
    """Measure every labelled scratch of a dataset.

    Args:
        photos: Labelled photographs.
        out: File to write: TOML if its name ends in .toml, and JSON otherwise. A plot is written to `out` + ".png".
        bit_depth: Significant bits in 16-bit image files. By default it is inferred from the dataset.

    Returns:
        The fitted distribution.

    Raises:
        InputError: The dataset is invalid or has no scratches, or an output file exists that `fit` did not write.
    """
    if out is not None:
        require_replaceable_file(Path(out), _is_fitted_statistics_file)
        require_replaceable_file(get_plot_path(out), _is_statistics_plot)
    items = open_dataset(photos, bit_depth=bit_depth).items
    statistics = fit_statistics(assign_bit_depth(items, choose_bit_depth(items, bit_depth)))
    if out is not None:
        write_document(Path(out), statistics.to_dict(exclude_unset=True))
        _plot_statistics(statistics, get_plot_path(out))
    return statistics


def get_plot_path(statistics_path: PathLike) -> Path:
    """Return the path of the plot that `fit` writes beside `statistics_path`."""
    return Path(f"{statistics_path}.png")


def fit_statistics(items: list[DatasetItem]) -> ScratchStatistics:
    """Fit the scratch distribution to labelled images.

    Args:
        items: A non-empty list of labelled images.

    Returns:
        A distribution in which only the fitted fields are explicitly set.

    Raises:
        InputError: An image is unreadable, or no image has a scratch.
    """
    measurements_by_image = map_images(items, measure_scratches, "Measuring scratches")
    photographs = tuple(
        tuple(measurement for measurement, _ in image_measurements) for image_measurements in measurements_by_image
    )
    edge_statistics = [
        edges for image_measurements in measurements_by_image for _, edges in image_measurements if edges
    ]
    measured_statistics = ScratchStatistics(photographs=photographs)
    if not measured_statistics.measurements:
        raise InputError(f"{items[0].image.parent}: the labels mark no scratches; fit requires at least one")
    spread = _compute_spread(measured_statistics)
    fields = {
        "photographs": photographs,
        "styles": _select_styles(measured_statistics.measurements),
        "profile": "measured",
        "spread": spread,
    }
    return ScratchStatistics.parse(fields | _fit_edge_fields(edge_statistics, spread))


def _select_styles(measurements: Sequence[ScratchMeasurement]) -> list[Style]:
    """Return the styles that are consistent with the measured scratches."""
    # Each component of a broken scratch is measured separately, so the "broken" style would shorten it twice.
    excluded_styles: set[Style] = {"broken"}
    if max(measurement.width_px for measurement in measurements) < _MIN_MULTI_GROOVE_MASK_WIDTH_PX:
        excluded_styles.update(MULTI_GROOVE_STYLES)
    return [style for style in get_args(Style) if style not in excluded_styles]


def _compute_spread(statistics: ScratchStatistics) -> float:
    """Return the jitter scale, which decreases with the number of scratched photographs and is 1 for thin scratches."""
    if statistics.is_thin:
        return 1.0
    scratched_count = sum(bool(photograph) for photograph in statistics.photographs)
    spread = (_PHOTOGRAPH_SATURATION_COUNT / scratched_count) ** _SPREAD_EXPONENT
    return round(float(np.clip(spread, 1, _MAX_SPREAD)), 2)


def _fit_edge_fields(edge_statistics: Sequence[EdgeStatistics], spread: float) -> dict[str, float | list[float]]:
    """Return the `edge_level`, `variation` and `wander_px` fields, or an empty dict if `edge_statistics` is empty."""
    if not edge_statistics:
        return {}
    quantiles = np.quantile(edge_statistics, _EDGE_QUANTILES, axis=0).round(3)
    lower_quantile, median, upper_quantile = (EdgeStatistics(*row) for row in quantiles.tolist())
    variation_range = (lower_quantile.variation * spread**0.5, upper_quantile.variation * spread)
    return {
        "edge_level": float(np.clip(median.edge_level, *_EDGE_LEVEL_RANGE)),
        "variation": np.minimum(variation_range, _MAX_VARIATION).round(3).tolist(),
        "wander_px": [lower_quantile.wander_px, upper_quantile.wander_px],
    }


def _is_fitted_statistics_file(path: Path) -> bool:
    """Return whether `path` contains scratch statistics with exactly the keys that `fit` writes."""
    keys = ScratchStatistics.load(path).model_fields_set
    return keys - set(EdgeStatistics._fields) == _REQUIRED_OUTPUT_KEYS


def _is_statistics_plot(path: Path) -> bool:
    """Return whether `path` is a Matplotlib PNG with the size of the figure in `_plot_statistics`."""
    with open_image_file(path) as image:
        dpi, _ = image.info.get("dpi", (1, 1))
        size_in = (round(image.width / dpi, 1), round(image.height / dpi, 1))
        return image.info.get("Software", "").startswith("Matplotlib") and size_in == _PLOT_SIZE_IN


def _plot_statistics(statistics: ScratchStatistics, path: Path) -> None:
    """Write to `path` a histogram of each measured field, and scatter plots of contrast and length against width."""
    measurements = statistics.measurements
    field_names = [name for name in _AXIS_LABELS if name in ScratchMeasurement.model_fields]
    values_by_field = {name: [getattr(measurement, name) for measurement in measurements] for name in field_names}
    values_by_field["count"] = [len(photograph) for photograph in statistics.photographs]
    with write_figure(path, size_in=_PLOT_SIZE_IN) as figure:
        *histogram_axes, contrast_axes, length_axes = figure.subplots(2, 4).ravel()
        for axes, name in zip(histogram_axes, values_by_field, strict=True):
            axes.hist(values_by_field[name], _HISTOGRAM_BIN_COUNT)
            axes.set(xlabel=_AXIS_LABELS[name], ylabel="count")
        for axes, name in ((contrast_axes, "contrast"), (length_axes, "length_px")):
            axes.scatter(values_by_field["width_px"], values_by_field[name], s=12)
            axes.set(xlabel=_AXIS_LABELS["width_px"], ylabel=_AXIS_LABELS[name])
