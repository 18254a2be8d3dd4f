"""Of the free text in a DICOM header, only protocol terms are kept."""

import pytest
from support import write_dicom

from EpicardialFatLib.errors import InputError
from EpicardialFatLib.images.dicom.description import may_differ_in_phase
from EpicardialFatLib.images.dicom.protocol_terms import filter_description, filter_kernel
from EpicardialFatLib.images.sources import find_sources


@pytest.mark.parametrize(
    ("description", "patient_name", "expected"),
    [
        ("Ivanov Thorax 12-MAR-1956", "Иванов^Иван", "Thorax"),
        ("Thorax 12 March 56 1956 4711 3.56", "", "Thorax"),
        ("ThoraxIvanov Chest_Wang", "", "Chest"),
        ("Dose 12-MAR-1956", "", "Dose"),
        ("Lung Thorax 3.0 mm", "Lung^Wei", "Thorax 3.0 mm"),
        ("HERZ CaScore", "Herz^Anna", "CaScore"),
        ("Herz Thorax", "Герц^Анна", "Thorax"),
        ("ThoraxWo Chest", "Wo^Li", "Chest"),
        ("Herz Lung", "Müller^Jürgen", "Herz Lung"),
        ("DS_CaScSeq 3.0 B35f BestDiast 75 %", "Roe", "DS CaScSeq 3.0 B35f BestDiast 75 %"),
        ("MonoE 70keV[HU] 0.625mm", "Roe", "MonoE 70keV HU 0.625mm"),
        ("Cardiac ASIR-V 40 75%", "Roe", "Cardiac ASIR-V 40 75%"),
    ],
)
def test_a_description_keeps_only_protocol_terms(description, patient_name, expected):
    assert filter_description(description, patient_name) == expected


@pytest.mark.parametrize("template", ["Xyz {}%", "Chest ASIR {}%", "ASIR 40 {}%", "ASIR xyz {}%", "LowDose {}%"])
def test_filtering_preserves_the_phase_comparison(template):
    descriptions = [template.format(percent) for percent in (40, 75)]
    filtered = [filter_description(description, "") for description in descriptions]
    assert may_differ_in_phase(*filtered) == may_differ_in_phase(*descriptions)


def test_vendor_kernels_are_unchanged():
    kernels = "B35f|I30f 3|Br40d 2|B30|Qr69|STANDARD|BONEPLUS|STD+|FC03|YB|XCB|B|IMR1,Soft Tissue|B_VSHARP_C|22|Lung20"
    for kernel in kernels.split("|"):
        assert filter_kernel(kernel) == kernel


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("keyword", ["SeriesDescription", "ConvolutionKernel", "RescaleType", "Modality"])
@pytest.mark.parametrize("text", ["IVANOV", "12-MAR-1956"])
def test_free_text_reaches_no_source_and_no_error(tmp_path, coarse_ct, keyword, text):
    write_dicom(tmp_path, coarse_ct, **{keyword: text})
    (source,) = find_sources([tmp_path])
    output = repr(source.info) + source.summary
    try:
        source.read()
    except InputError as error:
        output += str(error)
    assert "IVANOV" not in output
    assert "MAR" not in output
    assert "-1956" not in output


def test_series_without_uids_keep_the_case_ids_of_release_0_3(tmp_path, coarse_ct):
    for description in ("Thorax Xyz", "Thorax Abc"):
        write_dicom(tmp_path, coarse_ct, StudyInstanceUID="1.2.3", SeriesInstanceUID="", SeriesDescription=description)
    (source,) = find_sources([tmp_path])
    assert sorted(series.name for series in (source, *source.alternatives)) == [
        "00123_20240131_29067192",
        "00123_20240131_be12f823",
    ]
