"""The source metadata that an export stores, so that leak checks also apply to exported datasets."""

from typing import Any

from pydantic import Field

from scratchforge.data.metadata import MetadataRecord
from scratchforge.runtime.manifest import Manifest


class Provenance(Manifest):
    """Source metadata, stored as a file in a YOLO export and under `info.scratchforge` in a COCO export."""

    FILENAME = "provenance.json"
    KIND = "export"

    description: dict[str, Any] = Field(default_factory=dict)  # The dataset.json of a generated dataset.
    # The record of each generated sample, by image stem.
    metadata: dict[str, MetadataRecord] = Field(default_factory=dict)
    bit_depth: int | None = None  # The bit depth of the exported 16-bit images.
