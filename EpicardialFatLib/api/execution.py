"""Running a task on the single scan that an API call specifies."""

import os
from dataclasses import replace
from pathlib import Path

import SimpleITK as sitk

from ..batch.task import Task
from ..body.size import BodySize
from ..errors import InputError
from ..images.discovery.phases import parse_phase_option
from ..images.geometry.itk import from_itk
from ..images.scan import Scan
from ..images.sources import ScanSearch, Source
from ..results.case import AnyCase
from .result import Result

PathLike = str | os.PathLike[str]
IMAGE_CASE_ID = "image"


def measure_paths(
    task: Task, paths: list[PathLike], body_size: BodySize, series_uid: str | None, phase: str = ""
) -> Result:
    """Run `task` with `body_size` on the single scan in `paths`. `series_uid` and `phase` select among its series."""
    source = _find_single_source(task, paths, series_uid, phase)
    try:
        stat_hash = source.compute_stat_hash()
        scan = source.read()
    except OSError as error:
        raise InputError(f"The scan could not be read: {error.strerror}.") from error
    return Result(run_task(task, source.name, source, scan, body_size), task.store_type, source, stat_hash)


def measure_input(
    task: Task, scan: PathLike | sitk.Image, body_size: BodySize, series_uid: str | None, phase: str = ""
) -> Result:
    """Run `task` with `body_size` on `scan`, a path or an image. `series_uid` and `phase` apply only to a path."""
    if isinstance(scan, sitk.Image):
        case = run_task(task, IMAGE_CASE_ID, source=None, scan=_convert_image_to_scan(scan), body_size=body_size)
        return Result(case, task.store_type)
    if not isinstance(scan, str | os.PathLike):
        raise TypeError(
            f"The scan must be a path or a SimpleITK image, which has a spacing; not {type(scan).__name__}."
        )
    return measure_paths(task, [scan], body_size, series_uid, phase)


def run_task(task: Task, case_id: str, source: Source | None, scan: Scan, body_size: BodySize) -> AnyCase:
    """Return the case `case_id` that `task` measures on `scan` with `body_size`, or raise `InputError` if it fails.

    `source` is None for a scan that has no file.
    """
    settings = task.get_settings(case_id, source)
    case = task.measure_case(case_id, source, scan, body_size)
    if case.record.measurements is None:
        raise InputError(case.record.error)
    return replace(case, record=replace(case.record, settings=settings))


def _convert_image_to_scan(image: sitk.Image) -> Scan:
    if image.GetDimension() == 2:  # A single slice is sufficient for abdominal areas.
        image = sitk.JoinSeries(image)
    if image.GetDimension() != 3:
        raise InputError(f"The image is {image.GetDimension()}D; a 3D CT volume is needed.")
    volume = from_itk(image)
    return Scan.from_volume(replace(volume, voxels=volume.voxels.copy()))  # The caller may modify the image later.


def _find_single_source(task: Task, paths: list[PathLike], series_uid: str | None, phase: str) -> Source:
    inputs = [Path(path).expanduser() for path in paths]
    if not all(path.exists() for path in inputs):
        raise InputError("The scan does not exist.")
    search = ScanSearch(inputs, parse_phase_option(phase))
    sources = task.store_type.find_scans(search, [series_uid] if series_uid else [])
    if series_uid:
        sources = [source for source in sources if source.info.series_uid == series_uid]
        if not sources:
            raise InputError(f"The input contains no series {series_uid}.")
    if not sources:
        raise search.create_not_found_error()
    if len(sources) > 1:
        raise InputError(f"The input contains {len(sources)} scans. Pass one of them, or use the command line.")
    return sources[0]
