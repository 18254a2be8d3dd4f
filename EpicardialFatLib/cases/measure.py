"""The measurement pipeline for one scan: pericardium, denoising, fat and quality checks."""

from dataclasses import dataclass, replace

from ..body.size import BodySize
from ..denoising.parameters import choose_denoising
from ..errors import InputError
from ..fat.regions import CardiacPlanes, validate_planes
from ..fat.window import STANDARD_WINDOW, HuWindow
from ..images.geometry.cropped_mask import CroppedMask
from ..images.scan import SINGLE_SLICE_MESSAGE, Scan
from ..messages import Message
from ..networks.model import Model
from ..pericardium.prediction.inference import Prediction, predict_pericardium
from ..pericardium.prediction.orientation import find_pericardium
from ..pericardium.quality.uncertainty import compute_uncertain_fat_ml, find_uncertain_slices, is_prediction_uncertain
from ..progress import report_progress
from .case import DISPLAY_MARGIN_MM, Case
from .delineation import Delineation
from .fat_segmenter import FatSegmenter
from .record import AutomaticResult, Record


@dataclass(frozen=True)
class Options:
    """The settings of an epicardial fat measurement."""

    window: HuWindow = STANDARD_WINDOW
    # Whether to set the superior limit at the pulmonary bifurcation. None means yes, unless a mask is supplied.
    upper_limit: bool | None = None
    level_set: bool = False

    def has_upper_limit(self, *, has_external_mask: bool) -> bool:
        """Return whether a superior limit is set. By default it is, unless `has_external_mask`."""
        return not has_external_mask if self.upper_limit is None else self.upper_limit


def measure_scan(
    scan: Scan,
    *,
    case_id: str = "scan",
    model: Model | None = None,
    pericardium: CroppedMask | None = None,
    planes: CardiacPlanes | None = None,
    body: BodySize | None = None,
    options: Options | None = None,
    threads: int = 0,
) -> Case:
    """Measure the epicardial fat of a scan.

    Args:
        scan: The CT.
        case_id: The ID of the new case.
        model: The networks. By default, the bundled model is loaded if one is needed.
        pericardium: A mask on the grid of `scan.ct`, which replaces the predicted pericardium.
        planes: The planes that divide the fat by ventricle.
        body: The patient's height and weight, for the indexed volumes.
        options: The HU threshold, superior limit and level-set settings.
        threads: The number of threads for denoising and the mediastinum network, or 0 for all cores.

    Raises:
        InputError: The scan has a single slice, is misoriented or shows no heart, or `planes` miss the heart.
    """
    if min(scan.ct.grid.shape) < 2:
        raise InputError(SINGLE_SLICE_MESSAGE)
    options = options or Options()
    grid = scan.ct.grid
    segmenter = FatSegmenter(scan.ct, thread_count=threads)
    has_upper_limit = options.has_upper_limit(has_external_mask=pericardium is not None)
    record = Record.from_scan(scan, case_id, body)
    prediction = None
    if pericardium is None or has_upper_limit:
        model = model or Model()
        prediction = find_pericardium(scan, model)
    pericardium_mask = prediction.pericardium_mask if pericardium is None and prediction else pericardium
    assert pericardium_mask is not None
    denoising, noise_hu = choose_denoising(scan.ct, pericardium_mask)
    record = replace(record, noise_hu=noise_hu, needs_denoising=denoising.is_strong)

    excluded_fat_mask = CroppedMask()
    upper_slice = None
    if model and prediction:
        # Noise and a sharp kernel also displace the contour, which changes the fat volume by up to 10%.
        if denoising.is_needed_for_segmentation:
            report_progress("Denoising", 0.55)
            denoised_ct = segmenter.get_denoised_volume(
                denoising, grid.pad_box(pericardium_mask.box, DISPLAY_MARGIN_MM)
            )
            prediction = predict_pericardium(Scan(denoised_ct), model)
        if pericardium is None:
            pericardium_mask = prediction.pericardium_mask
            excluded_fat_mask = prediction.excluded_fat_mask
        if has_upper_limit:
            upper_slice = min(round(prediction.bifurcation_slice), grid.shape[0] - 1)
        bifurcation_mm = grid.get_slice_position_mm(prediction.bifurcation_slice)
        automatic_result = AutomaticResult(
            model_version=model.version,
            device=model.device,
            bifurcation_mm=bifurcation_mm,
            locator_surface=prediction.locator_surface,
        )
        record = replace(record, automatic=automatic_result)
        if model.fallback_reason:
            record.notes.append(Message.from_text(model.fallback_reason))
    if planes:
        validate_planes(planes, pericardium_mask, grid)
    delineation = Delineation(
        pericardium_mask=scan.copy_to_repeated_slices(pericardium_mask),
        window=options.window,
        upper_slice=upper_slice,
        fat_erased=scan.copy_to_repeated_slices(excluded_fat_mask),
        level_set=options.level_set,
        planes=planes,
        denoising=denoising,
    )
    report_progress("Measuring the fat", 0.8)
    case = Case.from_delineation(scan, delineation, record, automatic=delineation, segmenter=segmenter)
    automatic = replace(record.automatic, eat_volume_ml=case.record.primary_volume_ml)
    if pericardium is None and prediction:
        automatic = _add_uncertainty(automatic, prediction, case)
    return replace(case, record=replace(case.record, automatic=automatic)).run_quality_checks()


def _add_uncertainty(automatic: AutomaticResult, prediction: Prediction, case: Case) -> AutomaticResult:
    """Return `automatic` with the least certain slices and the overall uncertainty of `prediction`."""
    grid = case.scan.ct.grid
    uncertain_fat_ml = compute_uncertain_fat_ml(
        case.get_denoised_volume(prediction.box), prediction, case.delineation.upper_slice
    )
    slice_indices = find_uncertain_slices(uncertain_fat_ml, grid.spacing_mm[0])
    return replace(
        automatic,
        least_certain_mm=[grid.get_slice_position_mm(index) for index in slice_indices],
        is_uncertain=is_prediction_uncertain(
            prediction, uncertain_fat_ml, case.segmentation.measurements.eat_volume_standard_ml
        ),
    )
