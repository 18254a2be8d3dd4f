"""Conversion of a volume node to an input file, so that a reading list can measure it and save its corrections."""

from pathlib import Path
from typing import Any

from EpicardialFatLib.images.io.volume_file import write_volume
from EpicardialFatLib.images.sources import compute_short_hash
from EpicardialFatLib.results.atomic import replace_atomically

from ..common.volume_identity import identify_volume
from ..common.volumes import compute_content_hash, convert_node_to_scan


def prepare_input_file(volume: Any, dicom_database: Any, results_directory: Path) -> Path:
    """Return the path of a file that contains the voxels of `volume`.

    That is the volume's source file, from `dicom_database` or its storage node, if the volume is unmodified. Otherwise
    a copy is written under `results_directory`.
    """
    case_id = identify_volume(volume, dicom_database).case_id
    storage_node = volume.GetStorageNode()
    instance_uids = (volume.GetAttribute("DICOM.instanceUIDs") or "").split()
    source_path = (
        dicom_database.fileForInstance(instance_uids[0])
        if instance_uids
        else storage_node and storage_node.GetFileName()
    )
    if source_path and Path(source_path).is_file() and not volume.GetModifiedSinceRead():
        return Path(source_path)
    scan = convert_node_to_scan(volume)
    path = results_directory / "scans" / compute_short_hash(compute_content_hash(volume), 16) / f"{case_id}.nrrd"
    path.parent.mkdir(parents=True, exist_ok=True)
    with replace_atomically(path) as temporary_path:
        write_volume(temporary_path, scan.stored_volume)
    return path
