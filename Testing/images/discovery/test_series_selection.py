"""Selecting the series and the cardiac phase of a study to measure."""

import numpy as np
import pytest
import SimpleITK as sitk
from dicom_builders import add_hu_offset, assert_scan_equal, create_sequence, create_series_uids, write_enhanced_ct
from support import create_uid, write_dicom

from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images.dicom.headers import read_header
from EpicardialFatLib.images.geometry.itk import to_itk
from EpicardialFatLib.images.geometry.volume import Volume
from EpicardialFatLib.images.sources import ScanSearch, find_sources

DERIVED_IMAGE_TYPE = ["DERIVED", "SECONDARY", "AXIAL"]


def create_description_fields(*texts, **fields):
    return [{"SeriesDescription": text, **fields} for text in texts]


def create_image_type_fields(*values):
    return [{"ImageType": [*DERIVED_IMAGE_TYPE, value]} for value in values]


FIELDS_BY_IMAGE_CATEGORY = {
    "MIP": create_image_type_fields("CT_SOM5 MIP", "MIP", "MAXIMUM")
    + create_description_fields(
        "Thorax MIP 10mm", "AX_MIPS", "thinMIP", "MIP10", "AxMIP", "Max. Intensity", "PE MIP", "ThoraxMIP 8.0"
    )
    + create_description_fields("Chest + MIP", ImageType=DERIVED_IMAGE_TYPE)
    + create_description_fields("Chest MIP", ProtocolName="Chest MIP")
    + create_description_fields("Chest MIP 8.0 B30f", ProtocolName="Chest")
    + [{"ImageComments": "MIP 8mm", "ImageType": DERIVED_IMAGE_TYPE}]
    + [{"VolumeBasedCalculationTechnique": "MAX_IP"}, {"DerivationDescription": "MIP 10 mm"}],
    "MinIP": create_image_type_fields("CT_SOM5 MINIP", "MIN IP")
    + create_description_fields("Lung MinIP", "min-ip 5", "MINIP"),
    "material map": create_image_type_fields(
        "MAT_SPECIFIC", "GSI MD", "EFF_ATOMIC_NUM", "ELECTRON_DENSITY", "MAT_FRACTIONAL"
    )
    + create_description_fields(
        "Iodine no Water", "2.5mm IODINE(WATER)", "Water (Iodine)", "DE Iodine 3mm", "Z Effective", "Jodkarte"
    )
    + create_description_fields("Zeff", "DE Lung PBV", "Iodine map 70keV", "CaSupp 25", "Uric Acid")
    + [{"RescaleType": "HU_MOD"}],
    "MGML": [{"RescaleType": "MGML"}],
    "monoenergetic": create_image_type_fields("VMI", "GSI MONO")
    + create_description_fields("MonoE 70keV[HU]", "Mono+ 40", "40 keV", "ME_55KEV", "VMI 190")
    + [{"MultienergyCTCharacteristicsSequence": create_sequence(MonoenergeticEnergyEquivalent=70.0)}],
    "virtual_non_contrast": create_image_type_fields("MAT_REMOVED")
    + create_description_fields("VNC", "VUE 2.5", "Virtual Non-Contrast", "VNC 70 keV")
    + create_description_fields("VNC [HU*]", RescaleType="HU_MOD"),
    "": create_image_type_fields("CT_SOM5 MPR", "AVERAGE", "CT_SOM5 SPI DUAL")
    + create_description_fields(
        "Chest with MIPs", "Thorax no MIP", "MIP source 1mm", "Chest with iodine contrast", "Iodine 350 venous"
    )
    + create_description_fields(
        "Premipac", "Kevin", "Monitoring", "Monophasic", "GSI Chest QC", "DE_Thorax 1.5 Q30f M_0.6", "MIPAS"
    )
    + create_description_fields("Thorax_MIP 3.0 B31f", "Delay 10 min interval", "Vue axiale", ProtocolName="Thorax_MIP")
    + create_description_fields(
        "DE_LiverVNC 5.0 Q30f M_0.6", ProtocolName="DE_LiverVNC", ImageType=[*DERIVED_IMAGE_TYPE, "CT_SOM5 SPI DUAL"]
    )
    + [{"ImageComments": "MIP 8mm"}, {"ImageComments": "no MIP", "ImageType": DERIVED_IMAGE_TYPE}]
    + [{"RescaleType": unit} for unit in ("HU", "US", "Hounsfield Unit", "Houndsfield Unit")],
}


@pytest.mark.parametrize("image_category", FIELDS_BY_IMAGE_CATEGORY)
def test_every_spelling_of_an_image_category_is_recognized(tmp_path, coarse_ct, image_category):
    for fields in FIELDS_BY_IMAGE_CATEGORY[image_category]:
        (path,) = write_dicom(tmp_path, Volume(coarse_ct.voxels[:1], coarse_ct.grid), **fields)
        assert read_header(path).image_category == image_category, fields


def write_study(directory, *series):
    """Write one study to `directory`. Each item of `series` is a volume and its fields; series numbers start at 0."""
    study_uid = create_uid()
    return [
        write_dicom(
            directory / str(series_number), volume, StudyInstanceUID=study_uid, SeriesNumber=series_number, **fields
        )
        for series_number, (volume, fields) in enumerate(series)
    ]


def get_ranked_series_numbers(directory):
    (source,) = find_sources([directory])
    return [int(candidate.info.series_number) for candidate in (source, *source.alternatives)]


def test_a_projection_is_refused_and_a_virtual_image_flagged(tmp_path, coarse_ct):
    write_dicom(tmp_path / "mip", coarse_ct, SeriesDescription="MIP")
    write_dicom(tmp_path / "mono", coarse_ct, SeriesDescription="70 keV")
    (projection,) = find_sources([tmp_path / "mip"])
    (virtual,) = find_sources([tmp_path / "mono"])
    with pytest.raises(InputError, match="maximum intensity"):
        projection.read()
    assert_scan_equal(projection.read(coarse_ct.grid), coarse_ct)  # A stored case still opens.
    assert virtual.read().info.flags == ("monoenergetic",)


def test_the_most_suitable_series_is_selected_and_the_others_are_ranked(tmp_path, coarse_ct):
    write_study(
        tmp_path,
        (Volume(coarse_ct.voxels[:1], coarse_ct.grid), {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}),
        (Volume(coarse_ct.voxels[:2], coarse_ct.grid), {"Modality": "SR"}),
        (coarse_ct, {"SeriesDescription": "Head", "SliceThickness": 3}),
        (coarse_ct, {"ConvolutionKernel": "Qr69"}),
        (coarse_ct, {"ContrastBolusAgent": "Iomeron"}),
        (coarse_ct, {"SeriesDescription": "CaScore 35%"}),
        (coarse_ct, {"SeriesDescription": "CaScore 75%"}),
        (coarse_ct, {"SeriesDescription": "CaScore 40 keV", "SliceThickness": 3}),
        (coarse_ct, {"SeriesDescription": "CaScore MIP", "SliceThickness": 3}),
    )
    assert get_ranked_series_numbers(tmp_path) == [6, 5, 3, 4, 7, 2, 8]
    (source,) = find_sources([tmp_path])
    (requested_source,) = find_sources([tmp_path], series_uids=[source.alternatives[1].info.series_uid])
    assert requested_source.info.series_number == "3" and requested_source.name != source.name
    assert [candidate.info.phase for candidate in find_sources(ScanSearch([tmp_path], "all"))] in (
        ["75%", "35%"],
        ["35%", "75%"],
    )


def test_pixel_data_overrides_misleading_headers(tmp_path, phantom):
    ct = phantom.scan.ct.crop_to_box(np.s_[8:62, 30:170, 30:170])
    noncontrast = Volume(np.where((ct.voxels > 60) & (ct.voxels < 500), 45, ct.voxels).astype(np.int16), ct.grid)
    enhanced = Volume(np.where((noncontrast.voxels > 20) & (noncontrast.voxels < 70), 250, noncontrast.voxels), ct.grid)
    noisy = Volume(noncontrast.voxels + np.random.default_rng(0).normal(0, 70, ct.grid.shape).astype(np.int16), ct.grid)
    contrast_fields = {"ContrastBolusAgent": "Omnipaque"}
    preferred_fields = {"SliceThickness": 3}
    write_study(
        tmp_path,
        (enhanced, preferred_fields),
        (noisy, preferred_fields | contrast_fields),
        (noncontrast, contrast_fields),
    )
    assert get_ranked_series_numbers(tmp_path) == [2, 1, 0]
    assert "with contrast" in find_sources([tmp_path])[0].alternatives[1].summary


def test_an_invalid_preferred_series_is_reported_and_its_substitute_flagged(tmp_path, coarse_ct):
    soft_paths, sharp_paths = write_study(tmp_path, (coarse_ct, {}), (coarse_ct, {"ConvolutionKernel": "Hr68f"}))
    content = sharp_paths[9].read_bytes()
    sharp_paths[9].unlink()
    assert not find_sources([tmp_path])[0].info.flags
    sharp_paths[9].write_bytes(content)
    soft_paths[9].unlink()
    (source,) = find_sources([tmp_path])
    assert (source.info.series_number, source.info.flags) == ("1", ("substitute_series",))
    assert "series 0" in str(source.info.notes[0]) and "missing slices" in str(source.info.notes[0])


@pytest.mark.parametrize(
    "text", ["Müller Thorax", "THORAX_MUELLER", "muller,jurgen Thorax 03.02.1950", "Thorax JürgenM"]
)
def test_the_patient_name_is_removed_from_a_description(tmp_path, coarse_ct, text):
    write_dicom(tmp_path, Volume(coarse_ct.voxels[:2], coarse_ct.grid), SeriesDescription=text)
    assert '"thorax"' in find_sources([tmp_path])[0].summary.lower()


@pytest.mark.parametrize("keyword", ["SeriesDescription", "ImageComments"])
def test_a_phase_is_distinguished_from_other_percentages(tmp_path, coarse_ct, keyword):
    expected_percents = {"75%": 75, "ASIR-V 50% Phase 75%": 75, "Cardiac 75% ASiR 40%": 75, "Phase 75% ASIR": 75}
    expected_percents |= dict.fromkeys(
        ["Cardiac ASIR 40%", "Cardiac 40% ASIR", "Cardiac 30-80%", "Phase 30% - 80%", "Dose 50%"]
    )
    if keyword == "SeriesDescription":
        texts = "SS-Freeze 75% ASIR-V 50%", "75% AR50", "75% SS-Freeze", "AR50_75%", "ADMIRE 3 75%", "0.625 - 75%"
        expected_percents |= dict.fromkeys(texts, 75)
    else:
        expected_percents["Stenosis 50%"] = None
    for text, percent in expected_percents.items():
        (path,) = write_dicom(tmp_path, Volume(coarse_ct.voxels[:1], coarse_ct.grid), **{keyword: text})
        assert read_header(path).phase_percent == percent, text


@pytest.mark.parametrize(("text", "expected_flags"), [("{}% ASIR", ("phase_assumed",)), ("Chest ASIR {}%", ())])
def test_series_that_differ_in_a_percentage_that_may_be_the_phase_are_flagged(
    tmp_path, coarse_ct, text, expected_flags
):
    write_study(tmp_path, *((coarse_ct, {"SeriesDescription": text.format(percent)}) for percent in (40, 75)))
    assert find_sources([tmp_path])[0].info.flags == expected_flags


def create_philips_phase_fields(percent):
    def modify_dataset(dataset, _index):
        dataset.private_block(0x01F1, "ELSCINT1", create=True).add_new(0x41, "LO", f"{percent}%")

    return {"modify_dataset": modify_dataset}


PHASE_FIELD_FACTORIES = {
    "standard": lambda percent: {"NominalPercentageOfCardiacPhase": percent},
    "by slab": lambda percent: {
        "modify_dataset": lambda dataset, slice_index: dataset.update(
            {"NominalPercentageOfCardiacPhase": percent - 1 + slice_index // 6 % 3}
        )
    },
    "Siemens": lambda percent: {"ScanOptions": ["XOP", f"TP{percent}PC0975"]},
    "Philips": create_philips_phase_fields,
}


@pytest.mark.parametrize("variant", [*PHASE_FIELD_FACTORIES, "multi-frame"])
def test_the_diastolic_phase_is_selected_and_the_others_are_alternatives(tmp_path, coarse_ct, variant):
    series_uids = create_series_uids()
    create_fields = PHASE_FIELD_FACTORIES.get(variant, PHASE_FIELD_FACTORIES["standard"])
    paths = []
    for percent in (40, 75, 90):
        paths += write_dicom(
            tmp_path / "slices", add_hu_offset(coarse_ct, abs(percent - 75)), **series_uids, **create_fields(percent)
        )
    input_path = write_enhanced_ct(tmp_path / "enhanced", paths) if variant == "multi-frame" else tmp_path / "slices"
    (source,) = find_sources([input_path])
    assert_scan_equal(source.read(), coarse_ct)
    assert [candidate.info.phase for candidate in (source, *source.alternatives)] == ["75%", "90%", "40%"]
    assert not source.info.flags
    assert_scan_equal(find_sources(ScanSearch([input_path], "40"))[0].read(), add_hu_offset(coarse_ct, 35))
    assert len({candidate.compute_content_hash() for candidate in find_sources(ScanSearch([input_path], "all"))}) == 3
    with pytest.raises(InputError, match="no phase 10, only 40%, 75%, 90%"):
        find_sources(ScanSearch([input_path], "10"))[0].read()


@pytest.mark.parametrize("variant", ["instance numbers", "temporal positions", "4D file"])
def test_phases_without_names_are_numbered_and_diastole_is_assumed(tmp_path, coarse_ct, variant):
    phases = [add_hu_offset(coarse_ct, index) for index in range(5)]
    series_uids = create_series_uids()
    if variant == "4D file":
        sitk.WriteImage(sitk.JoinSeries(list(map(to_itk, phases))), tmp_path / "a.nii")
    else:
        keyword = "InstanceNumber" if variant == "instance numbers" else "TemporalPositionIdentifier"
        step = 5 if variant == "instance numbers" else 0
        for index, volume in enumerate(phases):

            def modify_dataset(dataset, slice_index, phase_index=index):
                dataset.update({keyword: step * slice_index + phase_index + 1})

            write_dicom(tmp_path, volume, modify_dataset=modify_dataset, **series_uids)
    (source,) = find_sources([tmp_path])
    assert (source.info.phase, source.info.flags) == ("4", ("phase_assumed",))
    assert_scan_equal(source.read(), phases[3])
    assert_scan_equal(find_sources(ScanSearch([tmp_path], "2"))[0].read(), phases[1])
