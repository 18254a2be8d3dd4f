"""A check that the tracer of a PET series can be FDG."""

import re

from pydicom import Dataset

from ...errors import InputError

FLUORINE_18_HALF_LIFE_S = 6586
_FDG_PATTERN = re.compile(r"FDG|GLUCOS|GLUKOS", re.IGNORECASE)
_FDG_CODES = ("C-B1031", "35321007")  # The SNOMED RT and SNOMED CT codes.
# Matches nuclide names and placeholders. Any remaining text is the name of a tracer.
_GENERIC_NAME_PATTERN = re.compile(
    r"fluorine|fluor\b|(?<![a-z])f(?![a-z])|solution|injection|unknown|other|none|n/?a\b|anonym\w*|removed|[\W\d_]",
    re.IGNORECASE,
)


def check_fdg(dataset: Dataset) -> None:
    """Raise `InputError` if `dataset` names a nuclide or a tracer other than FDG's. An unnamed tracer is accepted."""
    radiopharmaceutical = (dataset.get("RadiopharmaceuticalInformationSequence") or [Dataset()])[0]
    half_life_s = float(radiopharmaceutical.get("RadionuclideHalfLife") or FLUORINE_18_HALF_LIFE_S)
    if abs(half_life_s / FLUORINE_18_HALF_LIFE_S - 1) > 0.02:
        raise InputError("The tracer is not fluorine-18, but brown fat detection is valid only for FDG.")
    code = (radiopharmaceutical.get("RadiopharmaceuticalCodeSequence") or [Dataset()])[0]
    coded_name = "FDG" if code.get("CodeValue") in _FDG_CODES else code.get("CodeMeaning")
    for name in (str(radiopharmaceutical.get("Radiopharmaceutical") or ""), str(coded_name or "")):
        if _GENERIC_NAME_PATTERN.sub("", name) and not _FDG_PATTERN.search(name):
            raise InputError(f'The tracer is "{name.strip()}", but brown fat detection is valid only for FDG.')
