"""Parsing hints and the cardiac phase from a series description, and redacting the patient's name from it."""

import re
import unicodedata
from functools import lru_cache

from .fields import DicomFields
from .image_categories import normalize_words

_HINT_PATTERNS = {
    "cardiac": r"CALC|CA ?SC|SCORE|CARD|HEART|HERZ|C(OE|Œ)UR|CUORE|CORON(?!AL)|\bCCTA\b|\bCOR CTA\b",
    "chest": r"CHEST|THORA|T[OÓ]RA[XC]|LUNG|PULM|MEDIAST",
    "elsewhere": r"HEAD|BRAIN|NECK|ABD|PELVI|SPINE|KOPF|SCH(Ä|AE)DEL",
    "abdomen": r"ABD|BAUCH|BODY|\bWB\b",
    "diastole": r"DIAST",
    "systole": r"SYST(?!EM)",
    "unenhanced": r"\b(PRE|NON ?(CON|ENH)\w*|PRE ?CON\w*|UNENH\w*|NO (IV|CON\w*)|W ?O|WITHOUT|NATI[VF]\w*"
    r"|PLAIN|NC|NCCT|NECT|OHNE|SANS|BASAL\w*|CA ?SC\w*|CALCIUM SC\w*|SMART ?SCORE)\b",
    "enhanced": r"\b(ART|ARTERI\w*|VEN[OÖ]\w*|PORTAL\w*|PV|C?CTA|CTPA|ANGIO\w*|DELAY\w*"
    r"|POST|CE|CECT|KM|CONTRAST)\b|\+ ?C\b|\bC ?\+",
}
_PERCENT_PATTERN = r"(\d{1,3}(?:[.,]\d+)?) ?%"
# Philips and Canon store the phase in private fields.
_PRIVATE_PHASE_TAGS = (("ELSCINT1", 0x01F11041), ("TOSHIBA_MEC_CT3", 0x70051004))
# The strength of iterative reconstruction and the dose are percentages too. The name usually precedes the value.
STRENGTH_PATTERN = r"(?:ASIR(?:[ -]?V)?|(?<![A-Z])(?:IR|AR|AV|SS)|DOSE(?: REDUCTION)?|BLEND(?:ING)?)"
_NAME_THEN_STRENGTH_PATTERN = re.compile(rf"{STRENGTH_PATTERN}[ :=(-]*\d+(?:[.,]\d+)? ?%?", re.IGNORECASE)
_STRENGTH_THEN_NAME_PATTERN = re.compile(rf"{_PERCENT_PATTERN} ?{STRENGTH_PATTERN}(?![A-Z]|[- ]FREEZE)", re.IGNORECASE)
_PERCENT_RANGE_PATTERN = re.compile(r"(?<![\w.,])\d+ ?%? ?- ?\d+ ?%")
_NAMED_PHASE_PATTERN = re.compile(
    rf"(?:PHASE|R-?R|DIAST\w*|SYST\w*)[ :=]*{_PERCENT_PATTERN}(?! ?- ?\d+ ?%)", re.IGNORECASE
)
_CARDIAC_CONTEXT_PATTERN = re.compile(
    rf"^\W*{_PERCENT_PATTERN}\W*$|PHASE|\bR-?R\b|DIAST|SYST(?!EM)|ECG|EKG|CARDIAC", re.IGNORECASE
)
_UMLAUT_TRANSLATION = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})


@lru_cache(maxsize=256)
def find_hints(description: str) -> tuple[str, ...]:
    """Return the keys of `_HINT_PATTERNS` (body region, cardiac phase, contrast) that match `description`."""
    words = normalize_words(description)
    return tuple(hint for hint, pattern in _HINT_PATTERNS.items() if re.search(pattern, words))


def parse_phase_percent(fields: DicomFields) -> float | None:
    """Return the phase in percent of the cardiac cycle, from the standard or vendor-specific `fields`, or None."""
    if (nominal_percent := fields.get_number("NominalPercentageOfCardiacPhase")) is not None:
        return round(nominal_percent, 1)
    percent_texts = re.findall(r"\bTP(\d+)PC", fields.get_text("ScanOptions"))  # Siemens
    for creator, tag in _PRIVATE_PHASE_TAGS:
        if fields.get_text(tag & 0xFFFF0000 | 0x10) == creator:
            percent_texts += re.findall(rf"^{_PERCENT_PATTERN}?$", fields.get_text(tag))
    if "bpm" in (comments := fields.get_text("ImageComments")):
        percent_texts += re.findall(_PERCENT_PATTERN, comments)
    percent_texts += _find_phases(fields.get_text("SeriesDescription"))
    if _CARDIAC_CONTEXT_PATTERN.search(comments):
        percent_texts += _find_phases(comments)
    return next((percent for text in percent_texts if (percent := float(text.replace(",", "."))) <= 110), None)


def find_comment_hints(comments: str) -> tuple[str, ...]:
    """Return the hints in the image `comments`. They are free text, so only cardiac phase hints are used."""
    return tuple(hint for hint in find_hints(comments) if hint in ("diastole", "systole"))


def _find_percentages(description: str) -> list[str]:
    """Return the percentages in `description`, except those that follow the name of a reconstruction strength."""
    return re.findall(_PERCENT_PATTERN, _NAME_THEN_STRENGTH_PATTERN.sub("|", description))


def may_differ_in_phase(first: str, second: str) -> bool:
    """Return whether the descriptions `first` and `second` differ in a percentage that may be the cardiac phase."""
    may_state_phase = _find_percentages(first) or _find_percentages(second) or "cardiac" in find_hints(first)
    return bool(may_state_phase) and re.findall(_PERCENT_PATTERN, first) != re.findall(_PERCENT_PATTERN, second)


@lru_cache(maxsize=256)
def _find_phases(text: str) -> tuple[str, ...]:
    """Return the percentages in `text` that are labeled as a phase, or else those that are no strength or range."""
    text = text.replace("_", " ")
    if named_phases := _NAMED_PHASE_PATTERN.findall(text):
        return tuple(named_phases)
    for pattern in (_NAME_THEN_STRENGTH_PATTERN, _STRENGTH_THEN_NAME_PATTERN, _PERCENT_RANGE_PATTERN):
        text = pattern.sub("|", text)
    return tuple(re.findall(_PERCENT_PATTERN, text))


@lru_cache(maxsize=256)
def redact_description(description: str, patient_names: str) -> str:
    """Remove from `description` every word that contains a part of `patient_names`, and any date or record number.

    The result can still identify a patient: only `filter_description` returns text that may be stored. The UIDs of
    series that have none are hashes of the result, so a change to it changes case IDs.
    """
    name_spellings = get_name_spellings(patient_names)

    def is_name(word: str) -> bool:
        return any(
            name == spelling
            or (name in spelling and (len(name) > 2 or not name.isascii()))
            or _is_truncated_name(spelling, name)
            for spelling in _get_spellings(word)
            for name in name_spellings
        )

    text = re.sub(r"\d{6,}|\d{1,4}([./-])\d\d?\1\d{2,4}", " ", unicodedata.normalize("NFC", description))
    text = re.sub(r"[^\W\d_]+", lambda match: " " if is_name(match[0]) else match[0], text)
    return " ".join(re.sub(r"[\^_,\x00-\x1f]", " ", text).split())[:64]


def get_name_spellings(names: str) -> set[str]:
    """Return each spelling of each word in `names`, in lower case."""
    return {spelling for part in re.findall(r"[^\W\d_]+", names) for spelling in _get_spellings(part)}


def _is_truncated_name(word: str, name: str) -> bool:
    return len(word) > 3 and name.startswith(word)


def _get_spellings(word: str) -> set[str]:
    """Return the lower-case spellings of `word`. For example, Müller is also written Mueller and Muller."""
    word = word.casefold()
    unaccented = "".join(letter for letter in unicodedata.normalize("NFKD", word) if not unicodedata.combining(letter))
    return {word, word.translate(_UMLAUT_TRANSLATION), unaccented}
