"""The reasons for which a case needs review. The values are stored in `case.json` and in `results.csv`.

Each record class describes the flags that it can have; see `BaseRecord.get_flag_descriptions`.
"""

from enum import StrEnum, auto


class Flag(StrEnum):
    MONOENERGETIC = auto()
    VIRTUAL_NON_CONTRAST = auto()
    SUBSTITUTE_SERIES = auto()
    UNREADABLE_FILES = auto()
    MIXED_PHASES = auto()
    PHASE_ASSUMED = auto()
    MIXED_PATIENTS = auto()
    SPACING_CONFLICT = auto()
    DUPLICATE_SCAN = auto()
    SAME_STUDY = auto()
    RERUN_FAILED = auto()
    CUT_OFF_ABOVE = auto()
    CUT_OFF_BELOW = auto()
    CUT_OFF_SIDE = auto()
    THICK_SLICES = auto()
    OBLIQUE = auto()
    METAL = auto()
    EFFUSION = auto()
    IMPLAUSIBLE_SIZE = auto()
    IMPLAUSIBLE_SHAPE = auto()
    IMPLAUSIBLE_FAT = auto()
    TOO_NOISY = auto()
    SHIFTED_HU = auto()
    CORRUPT_SLICES = auto()
    PROJECTION = auto()
    POINTS_RIGHT = auto()
    MODEL_UNSURE = auto()
    REGION_PARTIAL = auto()
    REGION_NOT_FOUND = auto()
    WALL_UNSURE = auto()
    OUTLINE_MISSED = auto()
    CUT_OFF_WALL = auto()
    SPINE_UNSURE = auto()
    PELVIS_INCLUDED = auto()
    SLICE_NOT_LUMBAR = auto()
    OTHER_PATIENT = auto()
    PET_MISALIGNED = auto()
    TOP_LIMIT_LOW = auto()
    NOISE_NOT_REMOVED = auto()

    __repr__ = str.__repr__  # A printed list of flags shows their stored values.
