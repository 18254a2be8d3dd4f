"""A noisy case uses the same denoised image for measurement, storage and display."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from EpicardialFatLib.cases.case import Case
from EpicardialFatLib.cases.delineation import Delineation
from EpicardialFatLib.cases.measure import measure_scan
from EpicardialFatLib.cases.probing import probe_case
from EpicardialFatLib.cases.record import Record
from EpicardialFatLib.cases.store import EpicardialStore
from EpicardialFatLib.denoising.denoised_image import DenoisedImage
from EpicardialFatLib.denoising.parameters import DenoisingParameters
from EpicardialFatLib.fat.window import HuWindow
from EpicardialFatLib.images.geometry.volume import Volume
from EpicardialFatLib.images.scan import Scan
from EpicardialFatLib.phantom import PHANTOM_FAT_ML
from EpicardialFatLib.results.history import EditHistory


@pytest.fixture(scope="module")
def noisy_case(phantom):
    ct = phantom.scan.ct
    smoothed_noise = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(ct.grid.shape), (0, 0.4, 0.4))
    noise = smoothed_noise - ndimage.gaussian_filter(smoothed_noise, (0, 1, 1))
    scan = Scan.from_volume(Volume(ct.voxels + 65 * noise / noise.std(), ct.grid))
    return measure_scan(scan, pericardium=phantom.pericardium)


def test_noise_is_recorded_and_removed_and_clean_scan_is_unchanged(noisy_case, phantom_case):
    row = noisy_case.record.to_row()
    assert row["noise_hu"] == pytest.approx(66, rel=0.15) and row["noise_treatment"] != "none"
    assert row["eat_volume_ml"] == pytest.approx(PHANTOM_FAT_ML, rel=0.06) and row["eat_sd_hu"] < 30
    assert (
        phantom_case.record.to_row()["noise_treatment"] == "none"
        and phantom_case.get_denoised_volume() is phantom_case.scan.ct
    )


def test_probe_samples_denoised_image(noisy_case):
    fat_pad_mm = noisy_case.scan.ct.grid.to_lps([14, 68, 125])
    assert probe_case(noisy_case, [fat_pad_mm]).hu.std() < 35


def test_restored_case_has_identical_fat_mask(noisy_case, tmp_path):
    EpicardialStore(tmp_path).save_case(noisy_case)
    patch = noisy_case.segmenter.get_denoised_image(noisy_case.delineation.denoising).get_denoised_patch()
    for restored_case in (
        EpicardialStore(tmp_path).load_case("scan", noisy_case.scan),
        Case.from_stored(noisy_case.to_stored(), noisy_case.scan, patch),
    ):
        assert restored_case.record == noisy_case.record and restored_case.segmentation.fat.is_equal_to(
            noisy_case.segmentation.fat
        )


def test_incremental_denoising_equals_single_pass(noisy_case):
    ct = noisy_case.scan.ct
    denoising = noisy_case.delineation.denoising
    full_box = np.s_[30:35, 40:120, 50:140]
    image = DenoisedImage(ct, denoising)
    image.ensure_denoised(np.s_[32:33, 60:90, 70:100])
    assert np.array_equal(image.ensure_denoised(full_box).voxels[full_box], denoising.denoise_box(ct, full_box).voxels)


def test_record_without_measured_noise_keeps_volume_is_flagged_and_can_be_denoised(noisy_case):
    original_delineation = replace(noisy_case.delineation, denoising=DenoisingParameters())
    old_case = Case.from_delineation(
        noisy_case.scan, original_delineation, replace(Record("old"), noise_measured=False), original_delineation
    ).apply_review("accepted")
    history = EditHistory(Case.from_stored(old_case.to_stored(), noisy_case.scan))
    opened_record = history.case.record
    assert (opened_record.status, opened_record.primary_volume_ml) == ("accepted", old_case.record.primary_volume_ml)
    assert "noise_not_removed" in opened_record.flags and opened_record.primary_volume_ml > 1.15 * PHANTOM_FAT_ML
    history.apply_edit(history.case.create_denoised_delineation())
    denoised_record = history.case.complete_measurements().record
    assert (
        denoised_record.primary_volume_ml
        == denoised_record.automatic.eat_volume_ml
        == noisy_case.record.primary_volume_ml
    )
    assert (denoised_record.status, denoised_record.review.corrected) == ("automatic", False)
    history.undo_step()
    assert (history.case.record.status, history.case.record.primary_volume_ml) == (
        "accepted",
        opened_record.primary_volume_ml,
    )


def test_threshold_preview_matches_final_segmentation(noisy_case):
    history = EditHistory(noisy_case)
    target_delineation = replace(noisy_case.delineation, window=HuWindow(-150, -80))
    history.apply_edit(target_delineation, gesture_id="slider")
    expected = noisy_case.measure_delineation(target_delineation).segmentation
    assert history.case.segmentation.is_preview and history.case.segmentation.fat.is_equal_to(expected.fat)
    assert history.case.complete_measurements().record.measurements == expected.measurements


def test_imported_pericardium_triggers_denoising(noisy_case):
    empty_case = Case.from_delineation(noisy_case.scan, Delineation(), Record("drawn"))
    case = empty_case.apply_edit(empty_case.create_delineation_from_mask(noisy_case.delineation.pericardium_mask))
    assert case.record.primary_volume_ml == noisy_case.record.primary_volume_ml
