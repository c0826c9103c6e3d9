from types import SimpleNamespace

import pytest

from scratchforge.measure.bootstrap import Interval
from scratchforge.workflows.automatic.report import format_finding
from scratchforge.workflows.automatic.stages import Trial


@pytest.mark.parametrize(
    ("steps", "validation_count", "gain", "expected_ending"),
    [
        (12, 4, Interval(0.1, 0.05, 0.15), ", but 12 steps are too few for a reliable comparison."),
        (900, 2, Interval(0.1, 0.05, 0.15), "; a confidence interval needs at least 3 photographs."),
        (900, 4, Interval(0.1, 0.05, 0.15), " (+0.100, 95% interval +0.050 to +0.150)."),
        (900, 4, Interval(0.1, -0.05, 0.2), " (+0.100, 95% interval -0.050 to +0.200): no significant difference."),
    ],
)
def test_finding_states_reliability_of_trials(steps, validation_count, gain, expected_ending):
    trials = {
        "mixed": Trial(None, steps, SimpleNamespace(iou=0.6)),
        "real only": Trial(None, steps, SimpleNamespace(iou=0.5)),
    }
    finding = format_finding("mixed", trials, gain, validation_count)
    assert finding.endswith(f"from 0.500 to 0.600{expected_ending}")
