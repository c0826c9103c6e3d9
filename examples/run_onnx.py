"""Run an exported segmenter without torch: python run_onnx.py model.onnx photo.png mask.png

Requires onnxruntime, NumPy and OpenCV. The image must have 8 bits per channel.
"""

import json
import math
import sys

import cv2
import numpy as np
import onnxruntime

MIN_TILE_STRIDES, MAX_TILE_STRIDES = 2, 24
MIN_OVERLAP_FRACTION = 1 / 8


def get_crop_window(shape, metadata):
    """Return the row and column slices of the model's central crop."""
    height, width = (min(side, metadata["crop_px"] or side) for side in shape[:2])
    top, left = (shape[0] - height) // 2, (shape[1] - width) // 2
    return np.s_[top : top + height, left : left + width]


def preprocess_crop(crop, metadata):
    """Apply the CLAHE and the resize that the model was trained with."""
    if metadata["clahe"]:
        equaliser = cv2.createCLAHE(metadata["clahe"], (8, 8))
        crop = cv2.merge([equaliser.apply(channel) for channel in cv2.split(crop)])
    height, width = crop.shape[:2]
    if metadata["resize_px"]:
        size = (metadata["resize_px"], metadata["resize_px"])
    else:
        scale = metadata.get("scale") or 1
        size = (max(1, round(width * scale)), max(1, round(height * scale)))
    interpolation = cv2.INTER_AREA if max(height, width) > max(size) else cv2.INTER_LINEAR
    return np.atleast_3d(cv2.resize(crop, size, interpolation=interpolation))


def choose_tile_size(length, metadata):
    """Return the fixed `tile_px` in `metadata` if it is set, and otherwise a multiple of `stride_px`."""
    stride_count = np.clip(length // metadata["stride_px"], MIN_TILE_STRIDES, MAX_TILE_STRIDES)
    return metadata["tile_px"] or stride_count * metadata["stride_px"]


def compute_tile_starts(length, tile_size):
    """Return evenly spaced offsets of overlapping tiles that cover one axis."""
    max_step = tile_size * (1 - MIN_OVERLAP_FRACTION)
    tile_count = 1 + math.ceil((length - tile_size) / max_step)
    return np.linspace(0, length - tile_size, tile_count).astype(int)


def predict_tiles(session, image, metadata):
    """Return H×W probabilities, averaged where tiles overlap."""
    height, width = image.shape[:2]
    tile_height, tile_width = choose_tile_size(height, metadata), choose_tile_size(width, metadata)
    padding = [(0, max(0, tile_height - height)), (0, max(0, tile_width - width)), (0, 0)]
    padded_image = np.pad(image, padding, "symmetric").astype(np.float32)
    probability_sums = np.zeros(padded_image.shape[:2], np.float32)
    tile_counts = np.zeros_like(probability_sums)
    for top in compute_tile_starts(padded_image.shape[0], tile_height):
        for left in compute_tile_starts(padded_image.shape[1], tile_width):
            window = np.s_[top : top + tile_height, left : left + tile_width]
            probability_sums[window] += session.run(None, {"image": padded_image[window]})[0]
            tile_counts[window] += 1
    return (probability_sums / tile_counts)[:height, :width]


def postprocess_mask(probabilities, metadata):
    """Threshold the probabilities, and remove small components that have a low mean probability."""
    _, labels = cv2.connectedComponents((probabilities > metadata["threshold"]).astype(np.uint8))
    areas = np.bincount(labels.ravel())
    probability_sums = np.bincount(labels.ravel(), probabilities.ravel())
    is_kept = (areas >= metadata["speck_px"]) | (probability_sums >= metadata["sure"] * areas)
    return is_kept[labels] & (labels > 0)


def main(model_path, image_path, mask_path):
    session = onnxruntime.InferenceSession(model_path)
    metadata = json.loads(session.get_modelmeta().custom_metadata_map["scratchforge"])
    conversion = cv2.COLOR_BGR2GRAY if metadata["channels"] == 1 else cv2.COLOR_BGR2RGB
    image = cv2.cvtColor(cv2.imread(image_path), conversion)

    window = get_crop_window(image.shape, metadata)
    crop = image[window]
    crop_probabilities = predict_tiles(session, preprocess_crop(crop, metadata), metadata)

    was_enlarged = not metadata["resize_px"] and (metadata.get("scale") or 1) > 1
    interpolation = cv2.INTER_AREA if was_enlarged else cv2.INTER_LINEAR
    probabilities = np.zeros(image.shape[:2], np.float32)
    probabilities[window] = cv2.resize(crop_probabilities, crop.shape[1::-1], interpolation=interpolation)
    cv2.imwrite(mask_path, postprocess_mask(probabilities, metadata).astype(np.uint8) * 255)


if __name__ == "__main__":
    main(*sys.argv[1:])
