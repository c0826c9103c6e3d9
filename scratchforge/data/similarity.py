"""Image signatures, which identify a resized or recompressed copy of an image that is no longer available.

A signature holds the signs of the image's mixed derivative d²I/dxdy on a 24×24 grid, at three scales. That derivative
is zero on linear shading and on horizontal and vertical edges. Photographs of aligned identical parts have the same
signs at the part's edges, but only a copy also has the same signs in the smoothest regions, where the derivative
measures surface texture and sensor noise.

The thresholds were tuned on the eight development sets and on simulated aligned parts; `benchmarks/copy_detection.py`
measures them.
"""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from scratchforge.data.images import to_greyscale

_GRID_SIDE = 24
_SCALE_FACTORS = (1, 2, 4)  # Thumbnail pixels between grid points, from the coarsest scale to the finest.
# Each side includes a margin of one grid step.
_THUMBNAIL_SIDES_PX = tuple((_GRID_SIDE + 2) * factor for factor in _SCALE_FACTORS)
_MIXED_DERIVATIVE_KERNEL = np.array([[0, 0, 0], [0, 0.5, -0.5], [0, -0.5, 0.5]], np.float32)
_SIGN_COUNT = len(_SCALE_FACTORS) * _GRID_SIDE**2
_RECORD_DTYPE = np.dtype([("short_side_px", "<u2"), ("flat_percent", "u1"), ("signs", "u1", _SIGN_COUNT // 8)])
SIGNATURE_LENGTH = len(base64.b64encode(bytes(_RECORD_DTYPE.itemsize)))

_SAMPLED_ROW_COUNT = 64  # Rows on which the fraction of flat pixels is estimated.
_BATCH_SIZE = 4096  # Signatures that are unpacked at once.
_MAX_CANDIDATES = 16  # Number of top coarse-scale matches that each image is compared with at all scales.

# Derivatives and their tolerances are in 8-bit intensity. An agreement is 1 for equal signs and 0 for unrelated ones.
_ZERO_DERIVATIVE = 1e-3
_MIN_NONZERO_DERIVATIVES = 144  # With fewer derivatives, unrelated images agree by chance.
_MIN_COARSE_AGREEMENT = 0.5
_MIN_CELL_SIDE_PX = 3.3  # Image pixels for each thumbnail pixel; JPEG at quality 75 removes finer detail.
_SMOOTH_QUANTILE = 0.35  # Grid points whose local amplitude is below this quantile form the smooth regions.
_MIN_SMOOTH_AGREEMENT, _MAX_SMOOTH_AGREEMENT = 0.4, 0.97  # Bounds of the agreement that is required there.
_SMOOTH_ERROR_RATIO = 1.7  # Disagreement of a copy in the smooth regions, relative to that over the whole image.
_COMPRESSION_NOISE = 0.6
_WINDOW_SIDE = 7  # Grid points; a replaced part on a static background fills at least one such window.
_WINDOW_TOLERANCE = 0.3
_MAX_WINDOW_ERROR, _WINDOW_ERROR_RATIO = 0.06, 0.6
_RELATIVE_TOLERANCE = 0.3  # Resampling error, as a fraction of the local amplitude.
_BASE_PEAK_ERROR, _PEAK_ERROR_RATIO = 1.2, 9.0
# An image without smooth regions may show a pattern that all parts share, so it has a lower error limit.
_MIN_PATTERN_AMPLITUDE, _BASE_PEAK_ERROR_WITH_PATTERN = 2.8, 0.55
# Edges also make distinct parts agree. An image has edges if these quantiles of its amplitude differ by this ratio.
_AMPLITUDE_QUANTILES, _MIN_EDGE_AMPLITUDE_RATIO, _MAX_PEAK_ERROR_WITH_EDGES = (0.2, 0.8), 2.4, 2.5
# Conditions for images whose smooth regions were flattened by lossy compression.
_MIN_FLAT_PERCENT, _HIGH_FLAT_PERCENT, _MIN_FLAT_PERCENT_CHANGE = 20, 35, 5
_MIN_FLATTENED_AGREEMENT = 0.7
_MAX_COARSE_ERROR, _MAX_FINE_ERROR = 0.9, 1.8
# Conditions for images in which compression removed all texture. Tuned on simulated JPEG frames with noise of 0.3 to
# 0.6.
_MIN_TEXTURELESS_FLAT_PERCENT, _MAX_TEXTURELESS_AMPLITUDE = 70, 0.3


@dataclass(frozen=True, eq=False)
class ImageFeatures:
    """The derivatives of an image, of which its signature stores only the signs.

    Attributes:
        derivatives: Shape (3, 24, 24), coarsest scale first, in 8-bit intensity.
        amplitudes: Root mean square of the derivative around each grid point; same shape.
        short_side_px: The smaller of the image's width and height.
        flat_percent: Percentage of pixels with a derivative of exactly zero, which lossy compression raises.
    """

    derivatives: NDArray[np.float32]
    amplitudes: NDArray[np.float32]
    short_side_px: int
    flat_percent: int

    @classmethod
    def from_image(cls, image: np.ndarray) -> Self:
        """Compute the features of a uint8 or uint16 image of shape (H, W, C)."""
        grey_image = to_greyscale(image)
        short_side_px, finest_side_px = min(grey_image.shape), _THUMBNAIL_SIDES_PX[-1]
        # A large image is reduced only once. Enlarging a small one first would shift its features.
        thumbnail = _resize_to_square(grey_image, finest_side_px) if short_side_px > finest_side_px else grey_image
        derivatives, amplitudes = [], []
        for factor, side_px in zip(_SCALE_FACTORS, _THUMBNAIL_SIDES_PX, strict=True):
            derivative = cv2.filter2D(_resize_to_square(thumbnail, side_px), -1, _MIXED_DERIVATIVE_KERNEL)
            mean_square = cv2.blur(np.square(derivative), (3, 3))
            grid = slice(factor + factor // 2, side_px - factor, factor)
            derivatives.append(derivative[grid, grid])
            amplitudes.append(np.sqrt(mean_square[grid, grid].clip(min=0)))
        return cls(np.array(derivatives), np.array(amplitudes), short_side_px, _compute_flat_percent(grey_image))

    def encode_signature(self) -> str:
        """Return the signature: base64 text of `SIGNATURE_LENGTH` characters."""
        packed_signs = np.packbits(self.derivatives > _ZERO_DERIVATIVE)
        record = np.array((self.short_side_px, self.flat_percent, packed_signs), _RECORD_DTYPE)
        return base64.b64encode(record.tobytes()).decode()

    def compute_weights(self, scale_index: int) -> NDArray[np.float32]:
        """Return one scale's derivatives divided by their local amplitude, so that edges do not outweigh texture."""
        derivatives = self.derivatives[scale_index]
        weights = derivatives / (self.amplitudes[scale_index] + _ZERO_DERIVATIVE)
        return weights * (np.abs(derivatives) > _ZERO_DERIVATIVE)


def find_originals(features: Sequence[ImageFeatures], signatures: Sequence[str]) -> list[int | None]:
    """Find the stored image of which each query image is a copy.

    Args:
        features: Features of the query images.
        signatures: Signatures of the stored images, from `ImageFeatures.encode_signature`.

    Returns:
        For each query image, the index in `signatures` of its original, or None if it has none.

    Raises:
        ValueError: A signature is malformed.
    """
    if not features or not signatures:
        return [None] * len(features)
    records = _decode_signatures(signatures)
    return [
        next((index for index in candidates if _is_copy(query, records[index])), None)
        for query, candidates in zip(features, _find_candidates(features, records), strict=True)
    ]


def _resize_to_square(grey_image: NDArray[np.float32], side_px: int) -> NDArray[np.float32]:
    return cv2.resize(grey_image, (side_px, side_px), interpolation=cv2.INTER_AREA)


def _compute_flat_percent(grey_image: NDArray[np.float32]) -> int:
    """Estimate the percentage of 2×2 pixel blocks whose mixed derivative is zero at 8 bits."""
    height, width = grey_image.shape
    if min(height, width) < 2:
        return 0
    row_step = max(1, height // _SAMPLED_ROW_COUNT) | 1  # An odd step samples every row of JPEG's 8×8 blocks.
    vertical_differences = np.rint(grey_image[1::row_step]) - np.rint(grey_image[:-1:row_step])
    return round(100 * float(np.mean(np.diff(vertical_differences, axis=1) == 0)))


def _decode_signatures(signatures: Sequence[str]) -> NDArray[np.void]:
    if any(len(signature) != SIGNATURE_LENGTH for signature in signatures):
        raise ValueError(f"expected image signatures of {SIGNATURE_LENGTH} characters")
    content = b"".join(base64.b64decode(signature, validate=True) for signature in signatures)
    return np.frombuffer(content, _RECORD_DTYPE)


def _unpack_signs(packed_signs: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Return each bit along the last axis as -1 or 1."""
    return np.unpackbits(packed_signs, axis=-1).astype(np.float32) * 2 - 1


def _find_candidates(features: Sequence[ImageFeatures], records: NDArray[np.void]) -> list[list[int]]:
    """Return, for each query image, the indices of the records that agree best with it at the coarsest scale."""
    weights = np.array([query.compute_weights(0).ravel() for query in features])
    weights /= np.abs(weights).sum(axis=1, keepdims=True).clip(min=1)
    candidates: list[list[tuple[float, int]]] = [[] for _ in features]
    for start in range(0, len(records), _BATCH_SIZE):
        coarse_signs = _unpack_signs(records["signs"][start : start + _BATCH_SIZE, : _GRID_SIDE**2 // 8])
        agreements = weights @ coarse_signs.T
        for query_index in np.flatnonzero(agreements.max(axis=1) >= _MIN_COARSE_AGREEMENT):
            top_indices = np.argsort(-agreements[query_index])[:_MAX_CANDIDATES]
            candidates[query_index] += [(agreements[query_index, index], start + int(index)) for index in top_indices]
    return [[index for _, index in sorted(pairs, reverse=True)[:_MAX_CANDIDATES]] for pairs in candidates]


def _compute_agreement(weights: NDArray[np.float32], signs: NDArray[np.float32]) -> float:
    """Return the weighted agreement of signs, which for Gaussian derivatives estimates their correlation."""
    return float((weights * signs).sum() / np.abs(weights).sum())


def _is_copy(query: ImageFeatures, record: np.void) -> bool:
    """Return whether the query image and the image that `record` describes are copies of one photograph."""
    signs = _unpack_signs(record["signs"]).reshape(query.derivatives.shape)
    short_side_px = min(query.short_side_px, int(record["short_side_px"]))
    fine_index = sum(short_side_px / side_px >= _MIN_CELL_SIDE_PX for side_px in _THUMBNAIL_SIDES_PX[1:])
    if any(np.count_nonzero(query.compute_weights(index)) < _MIN_NONZERO_DERIVATIVES for index in (0, fine_index)):
        return False
    coarse_agreement = _compute_agreement(query.compute_weights(0), signs[0])
    if coarse_agreement < _MIN_COARSE_AGREEMENT:
        return False
    # Each derivative of the wrong sign differs from the stored image's by at least its own magnitude.
    errors = np.maximum(-query.derivatives * signs, 0)
    peak_errors = (errors / (1 + _RELATIVE_TOLERANCE * query.amplitudes)).max(axis=(1, 2))
    is_within_peak_tolerance = peak_errors[0] < _MAX_COARSE_ERROR and peak_errors[fine_index] < _MAX_FINE_ERROR
    if (
        is_within_peak_tolerance
        and coarse_agreement >= _MIN_FLATTENED_AGREEMENT
        and _is_flattened_by_compression(query, record)
    ):
        return True
    if _are_textureless(query, record, fine_index):
        return False
    if peak_errors[0] >= _compute_peak_error_limit(query, coarse_agreement):
        return False
    max_window_error = _MAX_WINDOW_ERROR + _WINDOW_ERROR_RATIO * (1 - coarse_agreement)
    if _compute_max_window_error(errors[0], query.amplitudes[0]) >= max_window_error:
        return False
    return _has_same_texture(query, signs[fine_index], fine_index, coarse_agreement)


def _is_flattened_by_compression(query: ImageFeatures, record: np.void) -> bool:
    """Return whether both images have little noise and were encoded differently, so that their noise cannot agree."""
    low_percent, high_percent = sorted((query.flat_percent, int(record["flat_percent"])))
    if low_percent > _HIGH_FLAT_PERCENT and query.short_side_px != record["short_side_px"]:
        return True
    return low_percent > _MIN_FLAT_PERCENT and high_percent - low_percent > _MIN_FLAT_PERCENT_CHANGE


def _are_textureless(query: ImageFeatures, record: np.void, scale_index: int) -> bool:
    """Return whether both images show only quantised shading, whose signs agree between distinct frames too."""
    if min(query.flat_percent, int(record["flat_percent"])) < _MIN_TEXTURELESS_FLAT_PERCENT:
        return False
    is_nonzero = query.compute_weights(scale_index) != 0
    return bool(np.median(query.amplitudes[scale_index][is_nonzero]) < _MAX_TEXTURELESS_AMPLITUDE)


def _compute_peak_error_limit(query: ImageFeatures, coarse_agreement: float) -> float:
    """Return the largest error at one coarse grid point that a copy with this agreement can have."""
    low_amplitude, high_amplitude = np.quantile(query.amplitudes[0], _AMPLITUDE_QUANTILES)
    base_error = _BASE_PEAK_ERROR if low_amplitude < _MIN_PATTERN_AMPLITUDE else _BASE_PEAK_ERROR_WITH_PATTERN
    limit = base_error + _PEAK_ERROR_RATIO * (1 - coarse_agreement)
    has_edges = high_amplitude > _MIN_EDGE_AMPLITUDE_RATIO * low_amplitude
    return min(limit, _MAX_PEAK_ERROR_WITH_EDGES) if has_edges else limit


def _compute_max_window_error(errors: NDArray[np.float32], amplitudes: NDArray[np.float32]) -> float:
    """Return the mean relative error in the window of the grid where it is largest."""
    relative_errors = (errors - _WINDOW_TOLERANCE).clip(min=0) / (amplitudes + _WINDOW_TOLERANCE)
    window_means = cv2.blur(relative_errors, (_WINDOW_SIDE, _WINDOW_SIDE))
    margin = _WINDOW_SIDE // 2
    return float(window_means[margin:-margin, margin:-margin].max())


def _has_same_texture(
    query: ImageFeatures, signs: NDArray[np.float32], scale_index: int, coarse_agreement: float
) -> bool:
    """Return whether the signs agree in the query's smooth regions as well as those of a copy would."""
    weights, amplitudes = query.compute_weights(scale_index), query.amplitudes[scale_index]
    is_nonzero = weights != 0
    is_smooth = is_nonzero & (amplitudes <= np.quantile(amplitudes[is_nonzero], _SMOOTH_QUANTILE))
    texture_rms = np.sqrt(np.square(query.derivatives[scale_index][is_smooth]).mean())
    correlation_after_compression = texture_rms / np.hypot(texture_rms, _COMPRESSION_NOISE)
    agreement_after_resampling = _MAX_SMOOTH_AGREEMENT - _SMOOTH_ERROR_RATIO * (1 - coarse_agreement)
    required_agreement = max(_MIN_SMOOTH_AGREEMENT, agreement_after_resampling * correlation_after_compression)
    return bool(_compute_agreement(weights[is_smooth], signs[is_smooth]) >= required_agreement)
