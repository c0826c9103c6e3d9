"""Procedural data during fine-tuning, which prevents catastrophic forgetting on a few labels."""

from dataclasses import dataclass

import cv2
import numpy as np

from scratchforge.data import LabelledImage
from scratchforge.procedural import DefectHint, ProceduralGenerator, add_defects
from scratchforge.segment.config import TrainSettings
from scratchforge.segment.image_summary import DefectSummary
from scratchforge.segment.patch_sampler import PatchRequest, PatchSampler
from scratchforge.segment.preprocessing import Preprocessing

_REPLAY_WINDOW = 64  # Number of procedural images in use at one step.
_NEW_IMAGES_PER_STEP = 0.3
_CACHE_BYTES = 48 << 20
_PHOTOGRAPH_BLUR_PX = (0.5, 1.0)
_PHOTOGRAPH_NOISE_STD = 2.0
_HINT_PROBABILITY = 0.6  # Probability that painted defects have the width and polarity of a labelled one.
_MIN_CORE_COVERAGE = 0.85  # Of the 3×3 neighbourhood, for a pixel that is clear of the outline.
_OUTLINE_KERNEL = np.ones((5, 5), np.uint8)


@dataclass(frozen=True)
class _GeneratedItem:
    generator: ProceduralGenerator
    index: int

    def load(self) -> LabelledImage:
        return self.generator.generate(self.index).labelled


class ProceduralPatches:
    """Patches of procedural images, and procedural defects on patches of photographs."""

    def __init__(self, settings: TrainSettings, channel_count: int, labelled_defects: list[DefectSummary]) -> None:
        self._generator = ProceduralGenerator(seed=settings.seed)
        self._sampler = PatchSampler(settings, Preprocessing(), channel_count, _CACHE_BYTES)
        scale = settings.preprocessing.scale or 1
        self._hints = [DefectHint(defect.width_px * scale, defect.is_bright) for defect in labelled_defects]
        weights = np.sqrt([defect.area_px for defect in labelled_defects])
        self._hint_probabilities = weights / weights.sum()

    def sample_patch(self, step: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return a patch of a procedural image and its label, as `PatchSampler.sample_patch` does."""
        index = int(step * _NEW_IMAGES_PER_STEP + rng.integers(_REPLAY_WINDOW))
        image, label = self._sampler.sample_patch(PatchRequest(_GeneratedItem(self._generator, index)), rng)
        _ignore_outline(label[..., 0] > 127, label)
        return image, label

    def paint_defects(self, image: np.ndarray, label: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the H×W×C `image` with procedural defects on it, and add them to `label` in place."""
        hint = None
        if self._hints and rng.random() < _HINT_PROBABILITY:
            hint = self._hints[rng.choice(len(self._hints), p=self._hint_probabilities)]
        planes = np.ascontiguousarray(image.transpose(2, 0, 1))
        region = (label[..., 0] == 0).astype(np.float32)
        mask = add_defects(rng, planes, region, rng.uniform(*_PHOTOGRAPH_BLUR_PX), _PHOTOGRAPH_NOISE_STD, hint)
        label[mask, 0] = 255
        _ignore_outline(mask, label)
        return np.ascontiguousarray(planes.transpose(1, 2, 0))


def _ignore_outline(mask: np.ndarray, label: np.ndarray) -> None:
    """Exclude a band around the outline of `mask` from the loss, so that only real labels set the mask width."""
    core = cv2.blur(mask.astype(np.float32), (3, 3)) > _MIN_CORE_COVERAGE
    dilated = cv2.dilate(mask.view(np.uint8), _OUTLINE_KERNEL) > 0
    label[dilated & ~core, 1] = 0
