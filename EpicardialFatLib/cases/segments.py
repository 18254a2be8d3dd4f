"""The segments of an epicardial case: their names, colors and terminology codes."""

from dataclasses import replace

from ..images.io.segmentation_file import BODY_FAT_CODE, SegmentType

PERICARDIUM = SegmentType(
    "Pericardium", (64, 208, 255), ("123037004", "Anatomical Structure"), ("76848001", "Pericardium")
)
FAT = SegmentType("Epicardial fat", (255, 200, 40), ("85756007", "Tissue"), BODY_FAT_CODE, PERICARDIUM.type_code)
VENTRICULAR_FAT = replace(
    FAT, name="Ventricular fat", color=(255, 150, 40), anatomic_region_code=("21814001", "Ventricle")
)
LEFT_VENTRICULAR_FAT = replace(
    FAT, name="Left-ventricular fat", color=(240, 80, 80), anatomic_region_code=("87878005", "Left ventricle")
)
RIGHT_VENTRICULAR_FAT = replace(
    FAT, name="Right-ventricular fat", color=(90, 210, 110), anatomic_region_code=("53085002", "Right ventricle")
)
REGIONAL_FAT = (VENTRICULAR_FAT, LEFT_VENTRICULAR_FAT, RIGHT_VENTRICULAR_FAT)
PARACARDIAL_FAT = replace(
    FAT, name="Paracardial fat", color=(200, 130, 255), anatomic_region_code=("72410000", "Mediastinum")
)
# These segments hold the editing state. They are stored but never displayed.
UNCLIPPED_PERICARDIUM = SegmentType("Pericardium before limits", PERICARDIUM.color)
FAT_ADDED = SegmentType("Fat added", FAT.color)
FAT_ERASED = SegmentType("Fat erased", (200, 60, 60))
PARACARDIAL_ADDED = SegmentType("Paracardial fat added", PARACARDIAL_FAT.color)
PARACARDIAL_ERASED = SegmentType("Paracardial fat erased", FAT_ERASED.color)
