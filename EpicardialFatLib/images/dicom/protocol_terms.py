"""Allow-lists for the free-text DICOM fields that are stored or printed. Any other text may identify a patient."""

import re
from collections.abc import Collection
from functools import lru_cache

from .description import STRENGTH_PATTERN, get_name_spellings, redact_description

# Terms that are also personal names. They are dropped if the patient's name is not in Latin script.
_NAME_LIKE_TERMS = frozenset(
    "art best body bone brain ca chest coeur cœur cor cuore de edge fat fine flash gated hals hart head heart herz "  # noqa: SIM905
    "kopf low lung lunge mono neck plain portal post sag sans sharp smart soft spine tra water wo".split()
)
_TERMS = _NAME_LIKE_TERMS | frozenset(
    # Anatomy.
    "abd abdo abdomen abdominal aorta aortic bauch becken cap card cardiac cardiaque cardio coronaries coronary kidney "  # noqa: SIM905
    "liver lungs mediastinal mediastinum pelvis poumon pulm pulmonary renal schädel thoracic thorax tissue torace "
    "torax tórax wb weichteil whole "
    # Examination and acquisition.
    "ac acquisition angio angiography attenuation bolus cac cacs calc calcium cascore cascoring casc cascseq ccta "
    "corcta corctaadapt cs ct cta ctac ctca ctpa ds dual dynamic ecg ekg energy exp expiration fdg gsi helical "
    "hr hrct insp inspiration ld ldct localizer monitoring nac pe perfusion pet premonitoring prone prospective "
    "protocol report retrospective routine scan score scoring scout screening segment seq sequence spiral supine "
    "surview tavi tavr topogram volume "
    # Contrast and cardiac phase.
    "arterial arteriell ce cect contrast delay delayed diast diastole diastolic enhanced iv km late mit multiphase "
    "nativ native natif nc ncct nect no non noncon noncontrast ohne phase pre pv syst systole systolic unenhanced "
    "venous venös with without "
    # Reconstruction.
    "admire aice aidr average ax axial coronal corrected detail dlir fbp fov hd hu imar imr iodine map "
    "minip mip mips monoe mpr recon reformat safire sagittal semar slab smooth standard std thick thin transverse "
    "vmi vnc vrt vue zeff".split()
)
_KERNEL_CODE_PATTERN = r"[BCDHIJQU]\d\d[fsdh]|(?:B[flrv]|H[cfrv]|Qr|Sa|U[br])\d\d[fsdhu]?|F[CL]\d\d"
_NUMBER_PATTERN = r"(?<![\d.])\d{1,3}(?:\.\d{1,3})?"
# `term` is a number with its unit, iterative reconstruction or kernel. A `word` is looked up in `_TERMS`.
_DESCRIPTION_TOKEN_PATTERN = re.compile(
    rf"(?P<term>{_NUMBER_PATTERN}[ -]?(?:%|(?:mm|ms|kev|kvp?|mas|bpm)(?![^\W\d_]))"
    rf"|(?:LOW|I)?{STRENGTH_PATTERN}[ :=(-]*{_NUMBER_PATTERN}(?![\d./-])(?=.*%)(?: ?%)?"
    r"|(?:ASIR|IDOSE|ADMIRE|SAFIRE)[ (]?[1-7](?![\w./-])"
    r"|(?:ASIR|I?DOSE|LOWDOSE)\b(?!.*%)"  # Next to a later percentage, these would make a phase read as a strength.
    rf"|(?:(?<![\d.])\d\.\d{{1,3}} )?(?<!\w)(?:{_KERNEL_CODE_PATTERN})(?!\w))"
    r"|(?P<word>[^\W\d_]+)",
    re.IGNORECASE,
)
_KERNEL_WORD_PATTERN = (
    "body|bone|brain|cardiac|chest|detail|edge|head|hd|lung|medium|plus|routine|v?sharp|smooth|v?soft|standard|std|stnd"
    r"|tissue|ultra|normal|aice|first|imr|fbp"
)
_KERNEL_TOKEN_PATTERN = re.compile(
    rf"{_KERNEL_CODE_PATTERN}|[A-Z][a-z]?\d\d[a-z]?|(?i:{_KERNEL_WORD_PATTERN})+\d{{0,2}}|[A-FL]|(?:Y|X?C|U|E)[A-F]|[+#]+\d?"
)
_UNIT_PATTERN = re.compile(
    r"OD|EDW?|Z_?EFF|PCT|%|BQML|(?:PROP)?(?:CNTS|CPS)|NONE|CM2(?:ML)?|1CM|"
    r"(?:10+ ?)?[MU]?G ?/? ?(?:ML|CM\^?3|CC)|10\^?\*?23/ML",
    re.IGNORECASE,
)
_MODALITY_PATTERN = re.compile(
    "|CT|PT|MR|NM|US|CR|DX|MG|XA|RF|OT|SC|SR|PR|KO|SEG|REG|DOC|ECG|RWV|RT(?:IMAGE|DOSE|STRUCT|PLAN|RECORD)",
    re.IGNORECASE,
)


@lru_cache(maxsize=256)
def filter_description(description: str, patient_names: str) -> str:
    """Return the protocol terms in `description` that are no part of `patient_names`, separated by spaces."""
    terms = _TERMS - get_name_spellings(patient_names)
    if re.search(r"[^\W\0-\u024f\u1e00-\u1eff]", patient_names):
        terms -= _NAME_LIKE_TERMS
    tokens = _DESCRIPTION_TOKEN_PATTERN.finditer(redact_description(description, patient_names))
    return " ".join(token[0] for token in tokens if token["term"] or _is_term(token["word"], terms))


@lru_cache(maxsize=256)
def filter_kernel(kernel: str) -> str:
    """Return `kernel` if it is a vendor's kernel name with an optional strength, or else its recognized tokens."""
    tokens = re.findall(r"[+#]+\d?|[^\s_,+#-]+", kernel)
    recognized = [token for token in tokens if _KERNEL_TOKEN_PATTERN.fullmatch(token)]
    unrecognized = " ".join(token for token in tokens if token not in recognized)
    return kernel if re.fullmatch(r"\d{0,2}", unrecognized) else " ".join(recognized)


def filter_unit(unit: str) -> str:
    """Return `unit` if it is a known unit of pixel values, or else a placeholder."""
    return unit if _UNIT_PATTERN.fullmatch(unit) else "another unit"


def filter_modality(modality: str) -> str:
    """Return `modality` if it is empty or a known modality code, or else "unknown"."""
    return modality if _MODALITY_PATTERN.fullmatch(modality) else "unknown"


def filter_series_number(series_number: str) -> str:
    """Return `series_number` if it is an integer, or else an empty string."""
    return series_number if re.fullmatch(r"[+-]?\d+(?:\.0*)?", series_number) else ""


def _is_term(word: str, terms: Collection[str]) -> bool:
    """Return whether `word` is in `terms`, or is a camel-case compound of them such as BestDiast."""
    return word.casefold() in terms or all(part.casefold() in terms for part in re.split("(?<=[a-z])(?=[A-Z])", word))
