import json

import pytest

from scratchforge import InputError
from scratchforge.runtime.config import Range, Settings, TrainingBudget


class ExampleSettings(Settings):
    angle_deg: Range = (15, 55)


def test_to_dict_text_is_same_for_default_and_parsed_values():
    """The stage cache key is a hash of the JSON text of `to_dict`."""
    default_values = ExampleSettings().to_dict()
    parsed_values = ExampleSettings.parse(default_values).to_dict()
    assert json.dumps(default_values) == json.dumps(parsed_values) == '{"angle_deg": [15.0, 55.0]}'


def test_budget_rejects_steps_with_minutes():
    with pytest.raises(InputError, match="mutually exclusive; got steps=500, minutes=3"):
        TrainingBudget.parse({"steps": 500, "minutes": 3})
