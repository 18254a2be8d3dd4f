"""Parsing heights and weights from free text, in metric or imperial units.

A quantity is "height" or "weight". A unit factor converts a value to centimetres or kilograms.
"""

import re

from ..errors import InputError

CM_PER_INCH = 2.54
KG_PER_POUND = 0.45359237
# The factor of each unit, keyed by a regular expression for its spellings.
_UNIT_FACTORS = {
    "height": {
        r"cms?|centimet(?:er|re)s?": 1,
        r"mm|millimet(?:er|re)s?": 0.1,
        r"m|met(?:er|re)s?": 100,
        r'in|ins|inch|inches|"': CM_PER_INCH,
        r"ft|foot|feet|'": 12 * CM_PER_INCH,
    },
    "weight": {
        r"kgs?|kilos?|kilogram(?:me)?s?": 1,
        r"g|grams?": 0.001,
        r"lbs?|pounds?": KG_PER_POUND,
        r"st|stones?": 14 * KG_PER_POUND,
    },
}
QUANTITIES = tuple(_UNIT_FACTORS)
UNIT_DESCRIPTIONS = {"height": "cm, m, mm, in, or feet and inches", "weight": "kg, lb, or stone and pounds"}
# Values with a major and a minor unit, such as 5'9" and 12 st 4 lb. Each entry holds the regular expression, the factor
# of the minor unit, and the number of minor units per major unit.
_COMPOUND_UNITS = {
    "height": (r"(\d) ?(?:'|ft|foot|feet)[ ,-]*(\d+(?:[.,]\d+)?) ?(?:\"|in|ins|inch|inches)?", CM_PER_INCH, 12),
    "weight": (r"(\d+) ?(?:st|stones?)[ ,]*(\d+(?:[.,]\d+)?) ?(?:lbs?|pounds?)?", KG_PER_POUND, 14),
}
_MISSING_VALUE_MARKERS = {
    "",
    "na",
    "n/a",
    "n.a",
    "#n/a",
    "nan",
    "null",
    "none",
    "unknown",
    "missing",
    "-",
    "\u2013",
    "\u2014",
    "?",
}
_QUOTE_TRANSLATION = str.maketrans("\u2018\u2019\u2032\u00b4`\u201c\u201d\u2033", "'''''\"\"\"")


def get_unit_pattern(quantity: str) -> str:
    """Return a regular expression that matches every unit of `quantity`."""
    return "|".join(_UNIT_FACTORS[quantity])


def get_unit_factor(quantity: str, unit: str) -> float | None:
    """Return the factor from `unit` to centimetres or kilograms, or None if it is not a unit of `quantity`."""
    spelling = _normalize_text(unit).strip("()[]")
    return next(
        (factor for pattern, factor in _UNIT_FACTORS[quantity].items() if re.fullmatch(pattern, spelling)), None
    )


def is_missing_value(text: str) -> bool:
    """Return whether `text` is empty or a missing-value marker such as "NA"."""
    return _normalize_text(text) in _MISSING_VALUE_MARKERS


def is_imperial_height(text: str, default_factor: float | None) -> bool:
    """Return whether the height `text` is in feet or inches, assuming `default_factor` if it has no unit."""
    units = re.findall(r"[a-z]+|['\"]", _normalize_text(text).lstrip("'+"))
    factors = [get_unit_factor("height", unit) for unit in units] or [default_factor]
    return any(factor in (CM_PER_INCH, 12 * CM_PER_INCH) for factor in factors)


def parse_quantity(quantity: str, text: str, default_factor: float = 1) -> float | None:
    """Parse `text` as a `quantity` in centimetres or kilograms, assuming `default_factor` if it has no unit.

    Returns:
        The value rounded to two decimals, or None if it is missing or zero.

    Raises:
        InputError: If `text` is not a number in a known unit, or is an ambiguous decimal number of feet or stone.
    """
    if is_missing_value(text):
        return None
    text = _normalize_text(text).lstrip("'+")
    pattern, minor_factor, minor_units_per_major = _COMPOUND_UNITS[quantity]
    if (match := re.fullmatch(pattern, text)) and _parse_number(match[2]) < minor_units_per_major:
        return round((int(match[1]) * minor_units_per_major + _parse_number(match[2])) * minor_factor, 2)
    match = re.fullmatch(r"(\d+(?:[.,]\d*)?(?:e[+-]?\d+)?) ?(\D*)", text)
    factor = get_unit_factor(quantity, match[2]) if match and match[2] else default_factor
    if not match or not factor:
        raise InputError(f"The {quantity} is not a number in {UNIT_DESCRIPTIONS[quantity]}.")
    number = _parse_number(match[1])
    if factor == minor_units_per_major * minor_factor and not number.is_integer():
        raise InputError(
            f"The {quantity} {number:g} can be read in two ways, as a decimal or as two units; "
            "write it in the form 5'9\" or 12 st 4 lb."
        )
    return round(number * factor, 2) or None


def _normalize_text(text: str) -> str:
    return " ".join(text.lower().translate(_QUOTE_TRANSLATION).replace("''", '"').split()).rstrip(".")


def _parse_number(text: str) -> float:
    return float(text.replace(",", "."))
