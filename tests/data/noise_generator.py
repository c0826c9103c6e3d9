"""A minimal SampleGenerator. It is in a separate module so that worker processes can import it."""

import os
from dataclasses import dataclass

import numpy as np

from scratchforge.data.types import LabelledImage
from scratchforge.data.writer import Sample
from scratchforge.runtime.config import Settings


class NoiseSettings(Settings):
    seed: int = 0
    count: int = 1


@dataclass(frozen=True)
class NoiseGenerator:
    seed: int = 0
    crash_index: int | None = None
    has_attachment: bool = False

    def generate(self, index):
        if index == self.crash_index:
            os._exit(1)
        image = np.random.default_rng([self.seed, index]).integers(256, size=(8, 8, 1), dtype=np.uint8)
        metadata = {"source": "noise", "seed": self.seed, "view": {"index": index}, "scratches": []}
        attachments = {f"notes/{index:07d}.txt": b"note"} if self.has_attachment else {}
        return Sample(LabelledImage(image, image[..., 0] > 200, None), metadata, attachments=attachments)
