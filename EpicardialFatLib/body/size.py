"""A patient's height and weight, their plausible ranges, and the body surface area (BSA)."""

from collections.abc import Callable
from dataclasses import dataclass

from ..errors import InputError

HEIGHT_RANGE_CM = (45, 250)
WEIGHT_RANGE_KG = (2, 400)
BMI_RANGE = (9, 100)
BSA_FORMULAS: dict[str, Callable[[float, float], float]] = {
    "mosteller": lambda height_cm, weight_kg: (height_cm * weight_kg / 3600) ** 0.5,
    "dubois": lambda height_cm, weight_kg: 0.007184 * height_cm**0.725 * weight_kg**0.425,
}


@dataclass(frozen=True)
class BodySize:
    """A patient's height and weight, either of which may be unknown.

    Args:
        height_cm: The height in centimetres, or None.
        weight_kg: The weight in kilograms, or None.
        formula: The BSA formula, a key of `BSA_FORMULAS`.

    Raises:
        InputError: If the formula is unknown, or the height, weight or body mass index is outside its plausible range.
    """

    height_cm: float | None = None
    weight_kg: float | None = None
    formula: str = "mosteller"

    def __post_init__(self) -> None:
        if self.formula not in BSA_FORMULAS:
            raise InputError(f"The BSA formula must be one of {', '.join(BSA_FORMULAS)}, not {self.formula!r}.")
        height_cm = self.height_cm
        weight_kg = self.weight_kg
        if height_cm is not None and not HEIGHT_RANGE_CM[0] <= height_cm <= HEIGHT_RANGE_CM[1]:
            hint = "it appears to be in metres, not centimetres" if 0.4 < height_cm < 2.6 else "give it in centimetres"
            raise InputError(f"A height of {height_cm:g} cm is implausible: {hint}.")
        if weight_kg is not None and not WEIGHT_RANGE_KG[0] <= weight_kg <= WEIGHT_RANGE_KG[1]:
            raise InputError(f"A weight of {weight_kg:g} kg is implausible: give it in kilograms.")
        if height_cm and weight_kg and not BMI_RANGE[0] <= weight_kg / (height_cm / 100) ** 2 <= BMI_RANGE[1]:
            raise InputError(
                f"A height of {height_cm:g} cm with a weight of {weight_kg:g} kg is implausible: "
                f"the BMI is outside {BMI_RANGE[0]} to {BMI_RANGE[1]} kg/m2. "
                "Check whether the values are swapped, or in inches or pounds."
            )

    @property
    def bsa_m2(self) -> float | None:
        """The body surface area, or None if the height or the weight is unknown."""
        if self.height_cm is None or self.weight_kg is None:
            return None
        return BSA_FORMULAS[self.formula](self.height_cm, self.weight_kg)

    def normalize_by_bsa(self, value: float | None) -> float | None:
        """Return `value` per square metre of body surface area, or None if either is unknown."""
        return value / self.bsa_m2 if value is not None and self.bsa_m2 else None

    def fill_missing(self, height_cm: float | None, weight_kg: float | None) -> tuple["BodySize", str]:
        """Fill the unknown values from `height_cm` and `weight_kg`, which come from a DICOM header.

        Returns:
            The completed body size and an empty string or, if that would be implausible, this body size and a warning.
        """
        try:
            return BodySize(self.height_cm or height_cm, self.weight_kg or weight_kg, self.formula), ""
        except InputError as error:
            return self, f"The DICOM height and weight were not used. {error}"
