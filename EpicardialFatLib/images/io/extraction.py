"""Extracting volume files from a zip archive, which SimpleITK cannot read directly."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ...errors import InputError
from .archives import FileReader, split_at_archive, to_long_path_string
from .detached_data import parse_detached_header
from .itk_files import MISSING_DATA_FILE_MESSAGE, copy_content, get_volume_extension
from .temporary_files import create_temporary_directory


@contextmanager
def extract_if_archived(paths: Sequence[str], file_reader: FileReader, *, header_only: bool = False) -> Iterator[Path]:
    """Yield a path on disk to the volume file `paths[0]`. The other `paths` are its data files, in header order.

    An archive member is extracted with `file_reader` to a temporary file with a generic name. With `header_only`, no
    data file is extracted, and the header keeps their original names.
    """
    if not split_at_archive(paths[0])[1]:
        yield Path(to_long_path_string(paths[0]))
        return
    with create_temporary_directory() as directory:
        header_path = directory / f"image{get_volume_extension(Path(paths[0]))}"
        with file_reader.open_file(paths[0]) as file:
            copy_content(file, header_path, header_only=header_only)
        if not header_only and (detached_data := parse_detached_header(header_path)):
            if len(detached_data.paths) != len(paths) - 1:
                raise InputError(MISSING_DATA_FILE_MESSAGE)
            archive_paths = dict(zip(detached_data.paths, paths[1:], strict=True))
            for data_file, target_path in detached_data.write_generic_header(header_path).items():
                with file_reader.open_file(archive_paths[data_file]) as file:
                    copy_content(file, target_path)
        yield header_path
