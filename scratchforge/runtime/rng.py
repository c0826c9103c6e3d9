"""Seeded random number generators, and sampling from ranges."""

import math
from enum import StrEnum
from typing import Any

import numpy as np


class RandomStream(StrEnum):
    """Names of independent random streams. The values seed the generators, so changing one changes stored samples."""

    PART = "part"
    CAMERA = "view"
    LIGHTING = "lights"
    BACKDROP = "backdrop"
    SENSOR = "sensor"
    SURFACE_VARIATION = "wear"
    MACHINING_MARKS = "marks"
    SCRATCHES = "scratches"
    MATCHED_SCENE = "twin"
    BACKGROUND = "surface"
    BACKGROUND_AUGMENTATION = "varied"
    FLAT_SCRATCHES = "flat scratches"
    SCRATCH_APPEARANCE = "look"
    SCRATCH_TINT = "tint"
    DEFECT_PATCHES = "grafts"
    TRAINING_PATCHES = "patches"
    TRAINING_BATCH = "batch"
    SAMPLE_GRID = "sheet"


def create_rng(seed: int, index: int, stream: str) -> np.random.Generator:
    """Return the generator of one stream of sample `index`.

    Streams are independent, so a setting that affects one stream, such as the lighting, does not change the others.
    """
    return np.random.default_rng([seed, index, *stream.encode()])


class MidpointGenerator(np.random.Generator):
    """A deterministic generator: `uniform` returns the midpoint of its range, and `integers` returns 0."""

    def __init__(self) -> None:
        super().__init__(np.random.PCG64(0))

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return (low + high) / 2

    def integers(self, *_: Any, **__: Any) -> Any:
        return 0


def sample_uniform(rng: np.random.Generator, bounds: tuple[float, float]) -> float:
    """Sample uniformly between `bounds`."""
    return float(rng.uniform(*bounds))


def sample_log_uniform(rng: np.random.Generator, bounds: tuple[float, float]) -> float:
    """Sample a value whose logarithm is uniform, between the positive `bounds`."""
    low, high = bounds
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def sample_integer(rng: np.random.Generator, bounds: tuple[int, int]) -> int:
    """Sample an integer uniformly between `bounds`, both inclusive."""
    low, high = bounds
    return int(rng.integers(low, high + 1))
