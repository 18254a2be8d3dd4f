"""The segment types of an abdominal case, with their names, colors and codes."""

from ...fat.window import HuWindow
from ...images.io.segmentation_file import BODY_FAT_CODE, SegmentType

VISCERAL = SegmentType("Visceral fat", (235, 90, 70), type_code=BODY_FAT_CODE)
SUBCUTANEOUS = SegmentType("Subcutaneous fat", (80, 200, 120), type_code=BODY_FAT_CODE)
INTERMUSCULAR = SegmentType("Intermuscular fat", (250, 230, 80), type_code=BODY_FAT_CODE)
MUSCLE = SegmentType("Skeletal muscle", (110, 140, 240), type_code=("127954009", "Skeletal muscle"))
THORACIC = SegmentType("Thoracic fat", (200, 130, 220), type_code=BODY_FAT_CODE)


class _MuscleWindow(HuWindow):
    def __post_init__(self) -> None:
        """Skip the validation, because the HU range of muscle lies outside the bounds that are valid for fat."""


MUSCLE_WINDOW: HuWindow = _MuscleWindow(-29, 150)
