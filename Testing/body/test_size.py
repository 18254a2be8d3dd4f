"""Body surface area and the validation of height and weight."""

import pytest

from EpicardialFatLib.body.size import BodySize
from EpicardialFatLib.errors import InputError


def test_bsa_formulas_give_known_values():
    assert BodySize(180, 80).bsa_m2 == 2
    assert BodySize(180, 80, "dubois").bsa_m2 == pytest.approx(1.9964, abs=1e-4)
    assert BodySize(180).bsa_m2 is None


@pytest.mark.parametrize(
    ("height_cm", "weight_kg", "expected_message"),
    [
        (1.8, 80, "metres"),
        (80, 180, "swapped"),
        (70, 170, "inches"),
        (180, 80000, "kilograms"),
        (float("nan"), 80, "height"),
    ],
)
def test_implausible_values_are_refused_with_their_cause(height_cm, weight_kg, expected_message):
    with pytest.raises(InputError, match=expected_message):
        BodySize(height_cm, weight_kg)


def test_dicom_values_fill_missing_values_unless_implausible():
    assert BodySize(170).fill_missing(180, 80) == (BodySize(170, 80), "")
    body_size, warning = BodySize().fill_missing(18000, 80)
    assert body_size == BodySize() and "18000" in warning
