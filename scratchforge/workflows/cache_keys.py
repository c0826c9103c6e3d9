"""Hashes of stage inputs, which stay the same when a settings class gains a field with a default."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from scratchforge.data import DatasetItem
from scratchforge.data.dataset import hash_items
from scratchforge.runtime.config import Settings

INPUT_HASH_LENGTH = 10

# The fields of `Recipe`, `TrainSettings`, `DiffusionSettings` and their nested classes in format 1, which hashed even
# their default values. Any other field is hashed only if it differs from its default. Never extend this set.
_FORMAT_1_FIELD_NAMES = """
    across ambient angle_deg backdrop backdrop_images batch bearing_deg bend_deg bits blade blemishes blur_px
    bright_share camber clahe clean_share colour colour_map contrast count crop_px cut cx cy defect_share
    depth_ratio depth_um direction_deg distortion distribution dust edge_level encoder field_mm field_share fill
    final_share finishes form full_well fx fy gain grain_deg grooves hdri holdout intrinsics labels learning_rate
    length_mm length_px length_share level lights lips loss mark_contrast marks members metallic metallic_map
    minutes mirrors mono mottle name network normal_map part part_size_mm patch_px pattern photographs policy
    preprocessing pretrained profile projection quality ragged_px read_noise real_share relief resize_px rigs
    roll_deg roughness roughness_map scratches seed segments sensor shallow_share size spread spread_deg stain steps
    strategy strength striation styles sweep taper threshold tier tile_mm tilt_deg twist_deg variation view vignette
    wander_px whole_share widen_px width width_mm width_px window_px
"""
_FORMAT_1_FIELDS = frozenset(_FORMAT_1_FIELD_NAMES.split())


def hash_stage_inputs(inputs: object) -> str:
    """Hash the inputs of a stage.

    Args:
        inputs: JSON-compatible values and `Settings` objects, nested to any depth.

    Returns:
        `INPUT_HASH_LENGTH` hexadecimal digits.
    """
    serialized_inputs = json.dumps(inputs, sort_keys=True, default=_serialize_settings)
    return hashlib.sha256(serialized_inputs.encode()).hexdigest()[:INPUT_HASH_LENGTH]


def hash_photos(items: Sequence[DatasetItem], bit_depth: int | None) -> str:
    """Return a content hash of `items` that also covers the `bit_depth` with which their 16-bit files are read."""
    content_hash = hash_items(items)
    return content_hash if bit_depth is None else f"{content_hash}-{bit_depth}"


def _serialize_settings(settings: Settings) -> dict[str, Any]:
    # JSON mode writes a float field as a float even if its default is an int literal.
    serialized_fields = settings.model_dump(mode="json", exclude_none=True)
    _remove_new_defaults(settings, serialized_fields)
    return serialized_fields


def _remove_new_defaults(value: object, serialized: Any) -> None:
    """Delete from `serialized`, the JSON form of `value`, each field newer than format 1 that has its default."""
    if isinstance(value, tuple):
        for element, serialized_element in zip(value, serialized, strict=True):
            _remove_new_defaults(element, serialized_element)
    elif isinstance(value, Settings):
        for name, field in type(value).model_fields.items():
            field_value = getattr(value, name)
            if name not in _FORMAT_1_FIELDS and field_value == field.get_default(call_default_factory=True):
                serialized.pop(name, None)
            elif name in serialized:
                _remove_new_defaults(field_value, serialized[name])
