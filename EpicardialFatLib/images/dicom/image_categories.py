"""Classifying a CT image as conventional, projection, rendering or spectral, from standard and vendor terms."""

import re
from functools import lru_cache

from ...flags import Flag
from .fields import DicomFields

MIP = "MIP"
MINIP = "MinIP"
RENDERING = "rendering"
MATERIAL_MAP = "material map"
MONOENERGETIC = Flag.MONOENERGETIC
VIRTUAL_NON_CONTRAST = Flag.VIRTUAL_NON_CONTRAST  # These two categories are also flags.
UNSUPPORTED_CATEGORY_MESSAGES = {
    MIP: "The series is a maximum intensity projection (MIP), which hides fat; measure the slices it was made from.",
    MINIP: "The series is a minimum intensity projection (MinIP), which enlarges fat; measure the source slices.",
    RENDERING: "The series is a rendering or a screen capture, not slices in Hounsfield units.",
    MATERIAL_MAP: "The series is a material map of a multi-energy scan, such as iodine, and not in Hounsfield units.",
}
_HOUNSFIELD_UNITS = (
    "",
    "HU",
    "US",
    "H U",
    "HOUNSFIELD",
    "HOUNSFIELD UNIT",
    "HOUNSFIELD UNITS",
    "HOUNDSFIELD UNIT",
    "HNSF U",
    "NORMALIZED",
)
_MODIFIED_HOUNSFIELD_UNITS = ("HU MOD", "HU*")

# All patterns apply to the output of `normalize_words`.
# The first matching category takes precedence, because an iodine map may also state its keV.
_AFFIX_PATTERN = "(?:THIN|THICK|SLAB|HD|AX|AXIAL|TRA|COR|SAG|LUNG|THORAX|CHEST)?"
_MATERIAL_PATTERN = "(?:IODINE|WATER|CALCIUM|HAP|FAT|URIC ACID)"
_COMMON_PATTERNS = {
    MINIP: rf"{_AFFIX_PATTERN}(?:MIN ?IP|MNIP)S?{_AFFIX_PATTERN}|MIN(?:IMUM)? INT(?:ENS\w*)?",
    MIP: rf"{_AFFIX_PATTERN}(?:MIP|MAX ?IP)S?{_AFFIX_PATTERN}|MAX(?:IMUM)? INT(?:ENS\w*)?",
    RENDERING: r"VRT|VOLREN|VOL(?:UME)? REND\w*|SCREEN ?SAVE",
    MATERIAL_MAP: rf"{_MATERIAL_PATTERN} ?\( ?{_MATERIAL_PATTERN}"
    r"|(?:IODINE|IOD|IODE|JOD|YODO) ?(?:MAPS?|KARTE|DENSITY|OVERLAY|NO WATER)"
    r"|Z ?EFF(?:ECTIVE)?|EFF(?:ECTIVE)? ?(?:Z|ATOMIC)|ELECTRON ?DENS\w*|RHO ?Z|PBV|URIC ACID|VN ?CA"
    r"|CA(?:LCIUM)? ?SUPP\w*"
    r"|(?:FAT|WATER|CALCIUM|ECV|MATERIAL) ?(?:MAPS?|FRACTION|DENSITY|DECOMP\w*)|MG CM 3|EDW",
    VIRTUAL_NON_CONTRAST: r"VNC|VUE(?! \w+ALE)|VNI|VIRT\w* (?:NON|UN|NATIV)\w*|PURE ?CALCIUM|IODINE REMOVED",
    MONOENERGETIC: r"KE ?V|VMI|MONO ?E|MONO ?\+|MONO ?PLUS|MONO ?ENERG\w*|MONOCHROMATIC",
}
_IMAGE_TYPE_PATTERNS = {
    MINIP: "MINIMUM",
    MIP: "MAXIMUM",
    RENDERING: "PJN|PROJECTION IMAGE|SSD|SURFACE RENDER",
    MATERIAL_MAP: r"MAT (?:SPECIFIC|FRACTIONAL|MODIFIED|VALUE BASED)|GSI MD|IODINE|IOD|RHO",
    VIRTUAL_NON_CONTRAST: "MAT REMOVED",
    MONOENERGETIC: "MONO",
}
# "Iodine" alone denotes a material map, unless the adjacent words refer to the contrast injection.
_IODINE_PATTERN = re.compile(r"\b(?:IODINE|JOD)\b")
_INJECTION_PATTERN = re.compile(
    r"\b(?:WITH|W|WO|WITHOUT|NO|PRE|POST|LOW|IV|MIT|OHNE) (?:IODINE|JOD)\b"
    r"|\b(?:IODINE|JOD) (?:CONTRAST|KM|[234]\d\d|\d+ ML|REMOVED|ALLERG|SEED|THERAP)"
)
# Phrases such as "Chest with MIPs", "no MIP" or "MIP source" describe the examination, not this series.
_EXAMINATION_MENTION_PATTERN = re.compile(
    r"(?:\b(?:NO|NON|NOT|WITHOUT|WO|OHNE|SANS|PRE|FOR|WITH|W|MIT|AVEC|INCL|AND)|[+&]) ?(?:MIP|MIN ?IP|VRT)S?\b"
    r"|\b(?:MIP|MIN ?IP|VRT)S? (?:SOURCE|PROTOCOL|PROTOKOLL)\b"
)


def normalize_words(text: str) -> str:
    """Return `text` in upper case with one space between words. Digits and camel case also separate words."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W\d])(?=\d)|(?<=\d)(?=[^\W\d])", " ", text)
    return " ".join(re.sub(r"[^\w()+&*%]|_", " ", text).upper().split())


def classify_image(fields: DicomFields) -> str:
    """Return the category of the CT image with the header `fields`.

    It is an empty string for a conventional image, a key of `UNSUPPORTED_CATEGORY_MESSAGES`, `MONOENERGETIC`,
    `VIRTUAL_NON_CONTRAST`, or else the unit of the pixel values.
    """
    energy = fields.get_first_item("MultienergyCTCharacteristicsSequence").get_text("MonoenergeticEnergyEquivalent")
    mapping = fields.get_first_item("RealWorldValueMappingSequence").get_first_item("MeasurementUnitsCodeSequence")
    return _classify_texts(
        " ".join(map(fields.get_text, ("ImageType", "FrameType", "VolumeBasedCalculationTechnique"))),
        fields.get_text("SeriesDescription"),
        fields.get_text("ProtocolName"),
        fields.get_text("DerivationDescription"),
        fields.get_text("ImageComments") if "DERIVED" in fields.get_texts("ImageType") else "",
        (fields.get_text("RescaleType"), mapping.get_text("CodeValue")),
        has_energy=bool(energy),
    )


def get_unsupported_category_message(image_category: str) -> str:
    """Return why an image of `image_category` cannot be measured, or an empty string if it can."""
    if image_category in ("", MONOENERGETIC, VIRTUAL_NON_CONTRAST):
        return ""
    return UNSUPPORTED_CATEGORY_MESSAGES.get(
        image_category, f"The series is not in Hounsfield units but in {image_category}."
    )


@lru_cache(maxsize=256)
def _classify_texts(
    image_type: str,
    description: str,
    protocol: str,
    derivation: str,
    comments: str,
    units: tuple[str, ...],
    *,
    has_energy: bool,
) -> str:
    image_type = normalize_words(image_type)
    description = normalize_words(description)
    protocol = normalize_words(protocol)
    # Siemens starts every description with the protocol name, which may list the scan's other reconstructions.
    series_text = description.removeprefix(f"{protocol} ")
    if "DERIVED" not in image_type:
        series_text = _EXAMINATION_MENTION_PATTERN.sub("", series_text)
    elif "CT SOM" not in image_type:  # Other vendors may name a derived series after its own protocol.
        series_text = description
    categories = {
        category for category, pattern in _IMAGE_TYPE_PATTERNS.items() if _contains_pattern(pattern, image_type)
    }
    for category, pattern in _COMMON_PATTERNS.items():
        if _contains_pattern(pattern, f"{image_type} | {series_text} | {normalize_words(derivation)}"):
            categories.add(category)
    categories |= {
        category
        for category in (MIP, MINIP)
        if _contains_pattern(
            _COMMON_PATTERNS[category], _EXAMINATION_MENTION_PATTERN.sub("", normalize_words(comments))
        )
    }
    if _IODINE_PATTERN.search(series_text) and not _INJECTION_PATTERN.search(series_text):
        categories.add(MATERIAL_MAP)
    if has_energy:
        categories.add(MONOENERGETIC)
    category = next((category for category in _COMMON_PATTERNS if category in categories), "")
    for unit in units:
        if normalize_words(unit) in _MODIFIED_HOUNSFIELD_UNITS:
            category = category if category in (*UNSUPPORTED_CATEGORY_MESSAGES, VIRTUAL_NON_CONTRAST) else MATERIAL_MAP
        elif (
            normalize_words(unit) not in _HOUNSFIELD_UNITS
            and unit != "1"
            and category not in UNSUPPORTED_CATEGORY_MESSAGES
        ):
            return unit
    return category


def _contains_pattern(pattern: str, words: str) -> bool:
    return bool(re.search(rf"\b(?:{pattern})(?!\w)", words))
