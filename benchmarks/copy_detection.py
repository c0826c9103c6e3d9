"""Measure the leak check's detection rate on copies, and its false matches between distinct images.

    python -m benchmarks.copy_detection DIRECTORY...

Each directory holds distinct photographs of one surface, at any depth. Files under `masks/` are skipped.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from scratchforge.data.images import IMAGE_SUFFIXES, read_image
from scratchforge.data.similarity import ImageFeatures, find_originals


def compress_jpeg(image: np.ndarray, quality: int) -> np.ndarray:
    jpeg_bytes = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.atleast_3d(cv2.imdecode(jpeg_bytes, cv2.IMREAD_UNCHANGED))


def resize_image(image: np.ndarray, scale: float, interpolation: int) -> np.ndarray:
    size = [round(scale * side) for side in image.shape[1::-1]]
    return np.atleast_3d(cv2.resize(image, size, interpolation=interpolation))


TRANSFORMS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "unchanged": np.copy,
    **{f"JPEG {quality}": partial(compress_jpeg, quality=quality) for quality in (90, 75, 50, 30)},
    "0.5× area": partial(resize_image, scale=0.5, interpolation=cv2.INTER_AREA),
    "0.3× bilinear": partial(resize_image, scale=0.3, interpolation=cv2.INTER_LINEAR),
    "1.5× bicubic": partial(resize_image, scale=1.5, interpolation=cv2.INTER_CUBIC),
    "0.5× area, JPEG 80": lambda image: compress_jpeg(resize_image(image, 0.5, cv2.INTER_AREA), 80),
}


def print_detection_counts(directory: Path) -> None:
    """Print the number of detected copies and the false matches among the images in `directory`, for each transform."""
    paths = sorted(path for path in directory.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES)
    paths = [path for path in paths if "masks" not in path.relative_to(directory).parts]
    images = [read_image(path) for path in paths]
    signatures = [ImageFeatures.from_image(image).encode_signature() for image in images]
    print(f"{directory.name}: {len(images)} images")
    for name, transform in TRANSFORMS.items():
        detected_count, false_matches = 0, []
        for index, image in enumerate(images):
            features = [ImageFeatures.from_image(transform(image))]
            detected_count += find_originals(features, [signatures[index]]) == [0]
            [other_index] = find_originals(features, signatures[:index] + signatures[index + 1 :])
            if other_index is not None:
                false_matches.append(f"{paths[index]} = {paths[other_index + (other_index >= index)]}")
        print(f"  {name}: {detected_count} detected, {len(false_matches)} false matches", *false_matches, sep="\n    ")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        print_detection_counts(Path(argument))
