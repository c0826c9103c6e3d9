import pytest

from scratchforge import InputError
from scratchforge.synth import GenerateSettings


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"method": "transplant", "donors": "."}, "transplant requires --donors and --backgrounds"),
        ({"method": "transplant", "backgrounds": "."}, "transplant requires --donors and --backgrounds"),
        ({"method": "darken", "donors": "."}, "--donors requires method transplant; got method=darken"),
        ({"classes": ["scratch"]}, "but donors is unset"),
        ({"method": "equation4", "backgrounds": "."}, "backgrounds must be unset"),
        ({"method": "transplant", "donors": ".", "backgrounds": ".", "contrast": 5}, "contrasts from --donors"),
    ],
)
def test_options_that_conflict_with_method_are_rejected(options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        GenerateSettings.parse(options)
