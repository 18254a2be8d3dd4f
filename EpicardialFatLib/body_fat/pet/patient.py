"""The body masses and surface areas to which an SUV is normalized."""

from dataclasses import dataclass

from pydicom import Dataset

from ...body.size import BSA_FORMULAS, BodySize
from ...errors import InputError
from .tags import create_missing_tag_error, get_positive_value, get_required_value


@dataclass(frozen=True)
class Patient:
    """The patient's size and sex. The overrides take precedence, and a header tag is read only when it is needed."""

    dataset: Dataset
    size_override: BodySize
    sex: str | None = None

    @property
    def weight_kg(self) -> float:
        weight_kg = self.size_override.weight_kg or get_positive_value(self.dataset, "PatientWeight")
        BodySize(None, weight_kg)  # Validates the weight.
        return weight_kg

    def compute_suv_normalizer(self, suv_type: str) -> float:
        """Return the normalizer of the DICOM SUVType `suv_type`: in grams, or in square centimeters for BSA."""
        weight_kg = self.weight_kg
        if suv_type == "BW":
            return 1000 * weight_kg
        height_cm = self.size_override.height_cm or 100 * get_positive_value(self.dataset, "PatientSize")
        BodySize(height_cm, weight_kg)  # Validates the height.
        if suv_type == "BSA":
            return 1e4 * BSA_FORMULAS["dubois"](height_cm, weight_kg)
        squared_ratio = (weight_kg / height_cm) ** 2
        bmi = weight_kg / (height_cm / 100) ** 2
        masses_kg = {
            "LBM": (1.10 * weight_kg - 120 * squared_ratio, 1.07 * weight_kg - 148 * squared_ratio),
            "LBMJAMES128": (1.10 * weight_kg - 128 * squared_ratio, 1.07 * weight_kg - 148 * squared_ratio),
            "LBMJANMA": (9270 * weight_kg / (6680 + 216 * bmi), 9270 * weight_kg / (8780 + 244 * bmi)),
            "IBW": (48 + 1.06 * (height_cm - 152), 45.5 + 0.91 * (height_cm - 152)),
        }
        if suv_type not in masses_kg:
            raise create_missing_tag_error("SUVType")
        male_kg, female_kg = masses_kg[suv_type]
        sex = self.sex or get_required_value(self.dataset, "PatientSex")
        mass_kg = {"M": male_kg, "F": female_kg, "O": (male_kg + female_kg) / 2}.get(sex)
        if mass_kg is None:
            raise create_missing_tag_error("PatientSex")
        if mass_kg <= 0:
            raise InputError(f"Cannot compute the SUV: the formula {suv_type} is invalid for this height and weight.")
        return 1000 * mass_kg

    def compute_lean_mass_fraction(self) -> float:
        """Return the ratio of lean-mass SUV to body-weight SUV, by Janmahasatian's formula."""
        return self.compute_suv_normalizer("LBMJANMA") / self.compute_suv_normalizer("BW")
