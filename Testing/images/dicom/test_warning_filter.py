"""pydicom's warnings and log records are suppressed without affecting the host process."""

import logging
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import read_scan, write_dicom

import EpicardialFatLib
from EpicardialFatLib.images.dicom.warning_filter import suppress_warnings


def test_reads_on_threads_emit_nothing_and_leave_the_filters_unchanged(tmp_path, coarse_ct, recwarn, caplog):
    directories = [tmp_path / str(index) for index in range(4)]
    for directory in directories:
        for path in write_dicom(directory, coarse_ct):
            path.write_bytes(path.read_bytes().replace(b"ISO_IR 100", b"IVANOV 100"))
    read_scan(write_dicom(tmp_path / "imports", coarse_ct)[0].parent)  # An import may add filters.
    expected = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(read_scan, directories))
    assert warnings.filters == expected
    assert not recwarn.list
    assert not caplog.records


def test_other_threads_keep_their_warnings_and_log_records(recwarn, caplog):
    def emit_warning(message):
        warnings.warn(message, stacklevel=1)
        logging.getLogger("pydicom").warning(message)

    with suppress_warnings():
        with suppress_warnings():
            emit_warning("nested")
        emit_warning("suppressed")
        thread = threading.Thread(target=emit_warning, args=["host"])
        thread.start()
        thread.join()
    emit_warning("afterwards")
    assert [str(warning.message) for warning in recwarn] == caplog.messages == ["host", "afterwards"]


def test_the_library_never_calls_catch_warnings():
    for path in Path(EpicardialFatLib.__file__).parent.rglob("*.py"):
        assert "catch_warnings(" not in path.read_text(encoding="utf-8"), path
