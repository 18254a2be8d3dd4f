"""Identification of the scan that a volume node contains."""

import re
from pathlib import Path
from typing import Any

from EpicardialFatLib.cases.record import Record
from EpicardialFatLib.images.dicom.headers import read_header
from EpicardialFatLib.images.dicom.series import check_image_category, check_modality
from EpicardialFatLib.images.sources import compute_short_hash, format_dicom_case_name


def identify_volume(volume: Any, dicom_database: Any) -> Record:
    """Return a record with the case ID and scan metadata of `volume`. `dicom_database` may be None.

    A DICOM volume is named from its header, because the node's name may contain the patient's name.
    """
    instance_uids = (volume.GetAttribute("DICOM.instanceUIDs") or "").split()
    dicom_path = (
        dicom_database.fileForInstance(instance_uids[0]) if instance_uids and dicom_database is not None else ""
    )
    storage_node = volume.GetStorageNode()
    if header := read_header(Path(dicom_path or (storage_node and storage_node.GetFileName()) or "")):
        check_modality(header)
        check_image_category(header.image_category)
        return Record(format_dicom_case_name(header.info), header.info)
    if instance_uids:  # The scene refers to DICOM files that are not on this machine.
        return Record(f"unknown_undated_{compute_short_hash(instance_uids[0])}")
    return Record(re.sub(r'[\\/:*?"<>|\x00-\x1f]+', "-", volume.GetName()).strip(". ")[:120] or "scan")
