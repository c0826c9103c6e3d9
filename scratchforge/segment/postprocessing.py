"""Conversion of a probability map to a mask."""

import cv2
import numpy as np

HIGH_CONFIDENCE = 0.9  # A component with at least this mean probability is kept regardless of its area.


def remove_small_components(probabilities: np.ndarray, threshold: float, min_area_px: int) -> np.ndarray:
    """Threshold a probability map, and remove the small connected components that have a low mean probability.

    Args:
        probabilities: H×W float32.
        threshold: Pixels with a higher probability are in the mask.
        min_area_px: Smaller components need a mean probability of `HIGH_CONFIDENCE`.

    Returns:
        An H×W bool mask.
    """
    mask = probabilities > threshold
    _, label_image = cv2.connectedComponents(mask.view(np.uint8))
    pixel_labels = label_image[mask]
    areas = np.bincount(pixel_labels)
    probability_sums = np.bincount(pixel_labels, weights=probabilities[mask])
    is_kept = (areas >= min_area_px) | (probability_sums >= HIGH_CONFIDENCE * areas)
    mask[mask] = is_kept[pixel_labels]
    return mask
