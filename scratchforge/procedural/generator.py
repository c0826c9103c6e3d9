"""Composition of a whole procedural sample."""

from dataclasses import dataclass

import numpy as np

from scratchforge.data import LabelledImage, Sample
from scratchforge.procedural.camera import Camera
from scratchforge.procedural.distractors import add_bands, add_dust, add_line_grid, add_print, add_stains
from scratchforge.procedural.painting import add_defects
from scratchforge.procedural.parts import add_part
from scratchforge.procedural.surfaces import sample_surface
from scratchforge.runtime.rng import create_rng

_PART_COUNT_PROBABILITIES = (0.36, 0.49, 0.15)  # Probabilities of zero, one and two parts in view.
_CLEAN_PROBABILITY = 0.2
_GREY_PROBABILITY = 0.5


@dataclass(frozen=True)
class ProceduralGenerator:
    """A `SampleGenerator` of square grey and colour images. Sample i depends on the fields and i alone."""

    side_px: int = 256
    seed: int = 0

    def generate(self, index: int) -> Sample:
        rng = create_rng(self.seed, index, "procedural")
        channel_count = 1 if rng.random() < _GREY_PROBABILITY else 3
        scene, region = _compose_scene(rng, self.side_px, channel_count)
        camera = Camera.sample(rng)
        image = camera.expose(rng, scene)
        label_mask = np.zeros(region.shape, bool)
        if rng.random() >= _CLEAN_PROBABILITY:
            for _ in range(1 + (rng.random() < 0.15)):
                label_mask |= add_defects(rng, image, region, camera.blur_px, camera.noise_std)
        labelled_image = LabelledImage(camera.digitize(rng, image), label_mask)
        return Sample(labelled_image, {"source": "procedural", "seed": self.seed})


def _compose_scene(rng: np.random.Generator, side_px: int, channel_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a defect-free C×H×W scene, and the H×W coverage of the surface under inspection."""
    part_count = rng.choice(len(_PART_COUNT_PROBABILITIES), p=_PART_COUNT_PROBABILITIES)
    has_dark_backdrop = part_count and rng.random() < 0.4
    median_intensity = rng.uniform(4, 40) if has_dark_backdrop else rng.uniform(25, 280 if part_count else 220)
    scene = sample_surface(rng, side_px, channel_count, median_intensity)
    region = np.ones((side_px, side_px), np.float32)
    for part_index in range(part_count):
        coverage = add_part(rng, scene)
        # A second part either becomes the inspected region or occludes the first part.
        region = coverage if part_index == 0 or rng.random() < 0.5 else region * (1 - coverage)
    if rng.random() < 0.18:
        add_line_grid(rng, scene, region)
    if rng.random() < 0.22:
        add_print(rng, scene, region)
    for probability, add_distractor in ((0.3, add_bands), (0.4, add_stains), (0.45, add_dust), (0.15, add_dust)):
        if rng.random() < probability:
            add_distractor(rng, scene)
    return scene, region
