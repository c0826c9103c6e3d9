"""The settings of an `auto` run, and its manifest."""

from typing import ClassVar

from scratchforge.runtime.config import ExistingPath, Positive, Seed, Settings
from scratchforge.runtime.manifest import Manifest
from scratchforge.scenes import Recipe


class AutoSettings(Settings):
    """The validated options of `auto`. The docstring of `auto` describes each field."""

    minutes: Positive
    clean: ExistingPath | None = None
    synthetic_only: bool
    seed: Seed
    bit_depth: int | None = None


class AutoManifest(Manifest):
    """`auto.json`: the inputs of a run, which must be the same when it resumes.

    Attributes:
        bit_depth: The requested bit depth, or None if it is inferred.
        recipe: The start recipe.
        photographs: The content hash of the labelled photographs.
        clean: The content hash of the clean photographs.
        inputs: The content hash of the files that `recipe` refers to.
    """

    FILENAME: ClassVar[str] = "auto.json"
    KIND: ClassVar[str] = "auto run"

    minutes: float
    synthetic_only: bool
    seed: int
    bit_depth: int | None = None
    recipe: Recipe
    photographs: str
    clean: str
    inputs: str
