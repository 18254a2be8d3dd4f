"""The options of `abdomen`, `brown-fat` and `suv`."""

from argparse import ArgumentParser
from pathlib import Path

from .argument_types import DIRECTORY_ARGUMENT
from .cohort import add_cohort_options, add_hu_option


def _add_body_region_options(parser: ArgumentParser) -> None:
    add_cohort_options(parser)
    add_argument = parser.add_mutually_exclusive_group().add_argument
    add_argument("--limits", nargs=2, type=float, metavar=("LOW", "HIGH"), help="inferior and superior limits in mm")
    add_argument("--whole-scan", action="store_true", help="measure every slice")
    add_argument("--weights", **DIRECTORY_ARGUMENT, help="detect the region with the timm/resnet18.a1_in1k in DIR")
    add_argument("--download-weights", action="store_true", help="allow its download from Hugging Face (47 MB, once)")


def add_abdomen_options(parser: ArgumentParser) -> None:
    """Add the options of `abdomen` to `parser`."""
    _add_body_region_options(parser)
    add_argument = parser.add_argument
    add_argument("--slice", type=float, metavar="MM", help="slice position for areas (default: estimated L3 level)")
    add_hu_option(parser)


def add_brown_fat_options(parser: ArgumentParser) -> None:
    """Add the options of `brown-fat` to `parser`."""
    _add_body_region_options(parser)
    add_argument = parser.add_argument
    add_argument(
        "--rule", choices=["co-segmentation", "barcist"], default="co-segmentation", help="default: %(default)s"
    )
    add_argument("--register", action="store_true", help="apply deformable registration of the PET to the CT")
    add_argument("--sex", choices=["M", "F", "O"], help="for lean body mass, if not in the header; one patient only")


def add_suv_options(parser: ArgumentParser) -> None:
    """Add the options of `suv` to `parser`."""
    add_argument = parser.add_argument
    add_argument("pet", type=Path, metavar="PET_FOLDER")
    add_argument("--out", type=Path, required=True, metavar="FILE", help=".nii.gz, .nii, .nrrd or .mha")
    add_argument("--lean", action="store_true", help="normalize by lean body mass (Janmahasatian) instead of weight")
    add_argument("--height", type=float, metavar="CM", help="--height, --weight and --sex override the DICOM header")
    add_argument("--weight", type=float, metavar="KG")
    add_argument("--sex", choices=["M", "F", "O"])
    add_argument("--series", metavar="UID", help="the series to convert, if the directory contains several")
