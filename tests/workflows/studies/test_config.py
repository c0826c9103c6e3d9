import pytest

from scratchforge import InputError
from scratchforge.workflows.studies.config import StudyConfig

RENDER_DATASET = {"render": {"part": "plate"}}


def parse_study(**overrides):
    study_fields = {"test": "test set", "arms": [{"name": "a", "data": ["plates"]}]} | overrides
    study_fields["datasets"] = {"test set": RENDER_DATASET, "plates": RENDER_DATASET} | overrides.get("datasets", {})
    return StudyConfig.parse(study_fields)


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"seeds": [1, 1]}, r"seeds: values must be unique; got \[1, 1\]"),
        ({"arms": [{"name": "a", "data": ["plates"]}] * 2}, "arms: names must be unique"),
        ({"arms": [{"name": "a", "data": ["test set"]}]}, "data includes the test set"),
        ({"arms": [{"name": "a", "data": ["blades"]}]}, "'blades', which is not a key of datasets"),
        ({"arms": [{"name": "a"}]}, "needs labelled photographs"),
        ({"datasets": {"plates": {}}}, "exactly one of the keys render and synth"),
        ({"datasets": {"plates": {"synth": {}}}}, "'photos' is not set in the study"),
        ({"datasets": {"plates": {"synth": {}, "surface": "test set"}}}, "surface: 'test set' is the test set"),
        ({"datasets": {"plates": {"synth": {"backgrounds": "."}, "on_surface": True}}}, "mutually exclusive"),
    ],
)
def test_invalid_study_is_rejected(changes, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_study(**changes)


@pytest.mark.parametrize(
    ("study_budget", "arm_budget", "expected"),
    [
        ({"steps": 5}, {}, (5, None)),
        ({"steps": 5}, {"minutes": 2}, (None, 2)),
        ({"minutes": 2}, {"steps": 5}, (5, None)),
    ],
)
def test_arm_budget_replaces_study_budget(study_budget, arm_budget, expected):
    config = parse_study(train=study_budget, arms=[{"name": "a", "data": ["plates"], "train": arm_budget}])
    settings = config.build_train_settings(config.arms[0], seed=0)
    assert (settings.steps, settings.minutes) == expected
