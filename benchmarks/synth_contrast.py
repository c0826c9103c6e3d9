"""Compare the requested and measured contrast of mean-shift scratches on dark, mid-grey and bright surfaces.

    python -m benchmarks.synth_contrast CLEAN OUT

The surfaces are the photographs in CLEAN, scaled to each mean intensity. Contrast is measured on the encoded files.
"""

import sys
from itertools import product
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from scratchforge import synth
from scratchforge.data import LabelledImage
from scratchforge.data.images import encode_image, find_images, quantise_image, read_image, to_greyscale
from scratchforge.measure import find_regions, measure_region
from scratchforge.runtime.files import write_bytes
from scratchforge.runtime.process_pool import map_in_processes
from scratchforge.runtime.resources import get_core_count

MEAN_INTENSITIES = {"dark": 60, "mid-grey": 128, "bright": 200}
REQUESTED_CONTRASTS = (-40, -20, -10, -5, 5, 10, 20, 40)
STEP_COUNTS = (2, 3, 6)
SAMPLES_PER_CONTRAST = 20
SAMPLE_OPTIONS = {"size": 64, "clean_share": 0, "scratches": {"count": 1, "length_share": (0.6, 0.9)}}
TRAINING_STEPS = 250
IMAGE_STRIDE = 6
MAX_IMAGE_HEIGHT_PX = 512
ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE = 1.5, 0.15


class Case(NamedTuple):
    surface_directory: Path
    has_backgrounds: bool
    step_count: int


def train_surface_model(clean_directory: Path, surface_directory: Path, mean_intensity: float) -> None:
    """Write greyscale copies of the photographs with `mean_intensity`, and train a model on them."""
    for path in find_images(clean_directory)[::IMAGE_STRIDE]:
        image = to_greyscale(read_image(path))[:MAX_IMAGE_HEIGHT_PX, :, None]
        scaled_image = quantise_image(image * mean_intensity / image.mean())
        write_bytes(surface_directory / "clean" / f"{path.stem}.png", encode_image(scaled_image))
    synth.train(surface_directory / "clean", out=surface_directory / "model", steps=TRAINING_STEPS)


def measure_encoded_contrast(labelled: LabelledImage) -> float:
    """Return the length-weighted mean contrast of a sample's regions, after a round trip through PNG."""
    encoded_files = (np.frombuffer(encode_image(array), np.uint8) for array in (labelled.image, labelled.mask))
    image, mask_image = (cv2.imdecode(content, cv2.IMREAD_GRAYSCALE) for content in encoded_files)
    mask = mask_image > 0
    measurements = [measure_region(region, image.astype(np.float32), mask) for region in find_regions(mask)]
    contrasts = [properties.contrast.intensity_difference for properties in measurements]
    return np.average(contrasts, weights=[properties.length_px for properties in measurements])


def measure_case(case: Case) -> np.ndarray:
    """Return the mean measured contrast for each of REQUESTED_CONTRASTS."""
    backgrounds = case.surface_directory / "clean" if case.has_backgrounds else None
    mean_contrasts = []
    for contrast in REQUESTED_CONTRASTS:
        options = SAMPLE_OPTIONS | {"contrast": contrast, "steps": case.step_count, "backgrounds": backgrounds}
        generator = synth.SynthesisGenerator(synth.GenerateSettings.parse(options), case.surface_directory / "model")
        samples = (generator.generate(index) for index in range(SAMPLES_PER_CONTRAST))
        mean_contrasts.append(np.mean([measure_encoded_contrast(sample.labelled) for sample in samples]))
    return np.array(mean_contrasts)


def run_benchmark(clean_directory: Path, output_directory: Path) -> None:
    for name, mean_intensity in MEAN_INTENSITIES.items():
        train_surface_model(clean_directory, output_directory / name, mean_intensity)
    surface_directories = [output_directory / name for name in MEAN_INTENSITIES]
    cases = [Case(*case_fields) for case_fields in product(surface_directories, (False, True), STEP_COUNTS)]
    results = map_in_processes(measure_case, cases, get_core_count(), "Sampling")
    tolerances = np.maximum(ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE * np.abs(REQUESTED_CONTRASTS))
    for case, mean_contrasts in zip(cases, results, strict=True):
        max_relative_error = (np.abs(mean_contrasts - REQUESTED_CONTRASTS) / tolerances).max()
        background_kind = "photographs" if case.has_backgrounds else "sampled surfaces"
        print(
            f"{case.surface_directory.name}, {background_kind}, {case.step_count} steps: "
            f"{mean_contrasts.round(1).tolist()}; largest error {max_relative_error:.0%} of the tolerance"
        )


if __name__ == "__main__":
    from benchmarks import synth_contrast  # The workers cannot unpickle functions of __main__.

    synth_contrast.run_benchmark(*(Path(argument).resolve() for argument in sys.argv[1:]))
