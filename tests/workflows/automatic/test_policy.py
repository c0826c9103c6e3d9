import pytest

from scratchforge.measure.bootstrap import Interval
from scratchforge.workflows.automatic import policy


@pytest.mark.parametrize(
    ("minutes", "thin_scratches", "expected_members"),
    [(7.9, False, 1), (8, False, 2), (16, False, 4), (100, False, 4), (15.9, True, 1), (20, True, 2), (32, True, 4)],
)
def test_ensemble_grows_with_budget_at_constant_inference_cost(minutes, thin_scratches, expected_members):
    settings = policy.choose_training_settings(minutes, mix="mixed", thin_scratches=thin_scratches)
    assert settings.members == expected_members
    assert settings.members * settings.mirrors == 4


@pytest.mark.parametrize(
    ("thin_scratches", "has_renders", "expected_fraction"), [(True, False, 1.0), (True, True, 0.6), (False, True, 0.8)]
)
def test_final_real_fraction_depends_on_scratch_width(thin_scratches, has_renders, expected_fraction):
    settings = policy.choose_training_settings(20, mix="mixed", thin_scratches=thin_scratches, has_renders=has_renders)
    assert (settings.strategy, settings.final_share) == ("gradual", expected_fraction)


@pytest.mark.parametrize(
    ("gain", "validation_count", "trial_steps", "expected"),
    [
        (Interval(-0.15, -0.28, -0.05), 2, 600, False),
        (Interval(-0.25, -0.28, -0.05), 2, 600, True),
        (Interval(-0.05, -0.08, -0.02), 4, 600, True),
        (Interval(-0.05, -0.12, 0.02), 4, 600, False),
        (Interval(-0.10, -0.22, 0.02), 4, 600, True),
        (Interval(-0.50, -0.60, -0.40), 12, 399, False),
    ],
)
def test_rejecting_synthetic_data_needs_larger_loss_on_fewer_photographs(gain, validation_count, trial_steps, expected):
    assert (
        policy.is_synthetic_data_harmful(gain, validation_count=validation_count, trial_steps=trial_steps) == expected
    )


@pytest.mark.parametrize(("elapsed_s", "expected_minutes"), [(540, 20), (5000, 1.2)])
def test_final_training_uses_remaining_budget(elapsed_s, expected_minutes):
    minutes = policy.compute_final_training_minutes(30, elapsed_s=elapsed_s, evaluation_s=10)
    assert minutes == pytest.approx(expected_minutes)
