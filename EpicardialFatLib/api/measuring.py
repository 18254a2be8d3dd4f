"""The measurement function of each analysis type."""

from pathlib import Path

import SimpleITK as sitk

from ..errors import InputError
from ..fat.window import STANDARD_WINDOW, HuWindow
from .arguments import parse_body_size, parse_hu_range, parse_number_pair, parse_optional_number
from .execution import PathLike, measure_input, measure_paths
from .result import Result

STANDARD_HU = (STANDARD_WINDOW.low, STANDARD_WINDOW.high)


def measure(
    scan: PathLike | sitk.Image,
    *,
    height_cm: float | None = None,
    weight_kg: float | None = None,
    bsa: str = "mosteller",
    hu: tuple[int, int] = STANDARD_HU,
    pericardium: PathLike | sitk.Image | None = None,
    upper_limit: bool | None = None,
    level_set: bool = False,
    series_uid: str | None = None,
    phase: int | str = "diastole",
    model: PathLike | None = None,
    device: str = "auto",
) -> Result:
    """Measure the epicardial fat of one CT, as `epicardial-fat measure` does.

    Args:
        scan: A NIfTI, NRRD or MetaImage file, the DICOM directory of one study, or a 3D SimpleITK image in HU.
        height_cm: The patient's height, for the indexed volume. It overrides the DICOM header.
        weight_kg: The patient's weight. It overrides the DICOM header.
        bsa: The formula for body surface area, "mosteller" or "dubois".
        hu: The lower and upper HU thresholds of fat, inclusive.
        pericardium: A pericardium mask to use instead of the network's, as a file or an image, on any grid.
        upper_limit: Whether to set the superior limit at the pulmonary bifurcation. The default is True,
            unless `pericardium` is given.
        level_set: Whether to refine the thresholded fat, and report its sub-voxel volume.
        series_uid: The DICOM series to measure, instead of the automatically selected one.
        phase: The cardiac phase: "diastole", "systole", a percentage, or the 1-based number of an unlabeled phase.
        model: A directory created by `epicardial-fat train`, to use instead of the shipped model.
        device: "auto", "cpu", "cuda" or "mps".

    Raises:
        InputError: If the scan cannot be measured, or an argument is implausible. The message names the cause.
    """
    from ..cases.task import EpicardialTask

    task = EpicardialTask.from_arguments(parse_hu_range(hu), upper_limit, level_set, model, device, pericardium)
    phase_option = phase if isinstance(phase, str) else f"{phase:g}"
    return measure_input(task, scan, parse_body_size(height_cm, weight_kg, bsa), series_uid, phase_option)


def measure_abdomen(
    scan: PathLike | sitk.Image,
    *,
    height_cm: float | None = None,
    weight_kg: float | None = None,
    hu: tuple[int, int] = STANDARD_HU,
    limits_mm: tuple[float, float] | None = None,
    whole_scan: bool = False,
    area_slice_mm: float | None = None,
    series_uid: str | None = None,
) -> Result:
    """Measure the abdominal fat and muscle of one CT, as `epicardial-fat abdomen` does.

    Args:
        scan: A NIfTI, NRRD or MetaImage file, the DICOM directory of one study, or a SimpleITK image in HU.
            A single axial slice gives areas, but no volumes.
        height_cm: The patient's height, for the muscle index. It overrides the DICOM header.
        weight_kg: The patient's weight. It overrides the DICOM header.
        hu: The lower and upper HU thresholds of fat, inclusive.
        limits_mm: The positions of the inferior and superior limits, instead of the detected abdominal region.
        whole_scan: Whether to measure every slice instead.
        area_slice_mm: The position at which to report areas, instead of the estimated level of L3.
        series_uid: The DICOM series to measure, instead of the automatically selected one.

    Raises:
        InputError: If the scan cannot be measured, or an argument is implausible. The message names the cause.
    """
    from ..body_fat.abdomen.task import AbdomenTask
    from ..body_fat.landmarks.weights import find_weights

    task = AbdomenTask(
        window=HuWindow(*parse_hu_range(hu)),
        limits_mm=None if limits_mm is None else parse_number_pair(limits_mm, "limits_mm"),
        whole_scan=whole_scan,
        area_slice_mm=parse_optional_number(area_slice_mm, "area_slice_mm"),
        weights_path=find_weights(),
    )
    return measure_input(task, scan, parse_body_size(height_cm, weight_kg), series_uid)


def measure_brown_fat(
    scan: PathLike,
    pet: PathLike | None = None,
    *,
    height_cm: float | None = None,
    weight_kg: float | None = None,
    sex: str | None = None,
    rule: str = "co-segmentation",
    register: bool = False,
    limits_mm: tuple[float, float] | None = None,
    whole_scan: bool = False,
) -> Result:
    """Measure the brown fat of one FDG PET/CT, as `epicardial-fat brown-fat` does.

    Args:
        scan: The DICOM directory of the study, or the CT alone as a directory or a volume file.
        pet: The DICOM directory of the PET, if it is not in `scan`.
        height_cm: The patient's height. It overrides the DICOM header. The SUV depends on height, weight and sex.
        weight_kg: The patient's weight. It overrides the DICOM header.
        sex: "M", "F" or "O". It overrides the DICOM header.
        rule: The segmentation rule, "co-segmentation" or "barcist".
        register: Whether to apply deformable registration of the PET to the CT first.
        limits_mm: The positions of the inferior and superior limits, instead of the detected neck and thorax.
        whole_scan: Whether to measure every slice instead.

    Raises:
        InputError: If the scan cannot be measured, or an argument is implausible. The message names the cause.
    """
    from ..body_fat.brown.depots import RULES
    from ..body_fat.brown.task import BrownFatTask
    from ..body_fat.landmarks.weights import find_weights

    if rule not in RULES:
        raise InputError(f"The rule must be one of {', '.join(RULES)}, not {rule!r}.")
    if sex not in (None, "M", "F", "O"):
        raise InputError(f"The sex must be M, F or O, not {sex!r}.")
    task = BrownFatTask(
        rule=rule,
        register=bool(register),
        sex=sex,
        limits_mm=None if limits_mm is None else parse_number_pair(limits_mm, "limits_mm"),
        whole_scan=whole_scan,
        weights_path=find_weights(),
    )
    paths: list[PathLike] = [Path(path) for path in (scan, pet) if path]
    return measure_paths(task, paths, parse_body_size(height_cm, weight_kg), series_uid=None)
