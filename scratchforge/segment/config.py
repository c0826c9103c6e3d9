"""The settings of a training run. The field names are stored in each model's config.json."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator

from scratchforge.runtime.config import Fraction, Positive, Seed, TrainingBudget, merge_dicts
from scratchforge.runtime.errors import InputError
from scratchforge.segment.losses import parse_loss
from scratchforge.segment.networks import NETWORKS, STRIDE_PX
from scratchforge.segment.preprocessing import Preprocessing

Strategy = Literal["real", "synthetic", "mixed", "finetune", "gradual"]

_PATCH_SPLIT_PAPER = {
    "network": "unet++",
    "loss": "tversky + focal",
    "patch_px": 256,
    "batch": 2,
    "learning_rate": 1e-4,
    "threshold": 0.15,
}
PRESETS: dict[str, dict[str, object]] = {
    "patch-split": {**_PATCH_SPLIT_PAPER, "preprocessing": {"crop_px": 1900, "clahe": 2.0, "resize_px": 1024}},
    "whole-image": {**_PATCH_SPLIT_PAPER, "preprocessing": {"crop_px": 1900, "clahe": 2.0, "resize_px": 256}},
}


class TrainSettings(TrainingBudget):
    network: str = "unet-lite"
    encoder: str | None = None  # A timm encoder name, or a comma-separated name per member. None uses the default.
    members: Annotated[int, Field(ge=1, le=16)] = 1  # Size of the ensemble.
    pretrained: bool = True
    procedural: bool = False  # Whether batches include procedural defects. The initial model sets the default.
    loss: str = "bce + dice"
    strategy: Strategy | None = None  # None uses all the data that is given.
    # Fraction of photographs per batch for `mixed` and at the start of `gradual`; of the budget for `finetune`.
    real_share: Fraction = 0.5
    final_share: Fraction = 0.8  # Fraction of photographs per batch at the end of `gradual`.
    tier: tuple[Literal["high", "medium", "low"], ...] = ()
    batch: Annotated[int, Field(ge=2, le=1024)] = 8
    patch_px: Annotated[int, Field(ge=64, le=2048, multiple_of=STRIDE_PX)] = 128
    defect_share: Fraction = 0.6  # Probability that a patch of a defective image is centred near a defect.
    learning_rate: Positive | None = None
    holdout: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None  # None selects it on the validation split.
    mirrors: Literal[1, 2, 4] | None = None  # Test-time flips per member. None uses the network's default.
    preprocessing: Preprocessing = Preprocessing()
    seed: Seed = 0

    @classmethod
    def from_options(cls, preset: str | None = None, **overrides: object) -> Self:
        """Return the validated settings of the optional `preset`, updated with the non-None `overrides`."""
        if preset is not None and preset not in PRESETS:
            raise InputError(f"preset: expected {' or '.join(PRESETS)}, not {preset!r}")
        return cls.parse(merge_dicts(PRESETS.get(preset or "", {}), overrides))

    @field_validator("network")
    @classmethod
    def _normalize_network_name(cls, name: str) -> str:
        normalized_name = name.lower().replace("u-net", "unet").replace("plusplus", "++").replace("unetpp", "unet++")
        if normalized_name not in NETWORKS:
            raise ValueError(f"expected one of {', '.join(NETWORKS)}, not {name!r}")
        return normalized_name

    @field_validator("loss")
    @classmethod
    def _validate_loss(cls, formula: str) -> str:
        parse_loss(formula)
        return formula

    @field_validator("tier", mode="before")
    @classmethod
    def _split_tiers(cls, tier: object) -> object:
        return tier.split(",") if isinstance(tier, str) else tier
