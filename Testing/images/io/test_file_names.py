"""Portable file names and long Windows paths."""

import sys
from pathlib import Path

import pytest

from EpicardialFatLib.images.io.file_names import strip_long_path_prefix, to_long_path, to_portable_name


@pytest.mark.parametrize(
    ("name", "expected"),
    [("Łódź 心", "Łódź 心"), ("aux", "aux_"), ("COM1.a", "COM1_.a"), ("control", "control"), ("Ma\udcdf. ", "Maß")],
)
def test_a_case_gets_a_name_that_windows_can_use(name, expected):
    assert to_portable_name(name) == expected


def test_a_long_name_is_truncated_at_a_character_boundary():
    assert to_portable_name("心" * 80) == "心" * 66


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows limits a path's length")
@pytest.mark.parametrize(
    ("root", "expected_prefix"), [("C:\\", "\\\\?\\C:\\"), ("\\\\pacs\\ct\\", "\\\\?\\UNC\\pacs\\ct\\")]
)
def test_only_a_long_path_gets_the_prefix(root, expected_prefix):
    assert to_long_path(Path(root, "short")) == Path(root, "short")
    long_path = to_long_path(Path(root, "a" * 200))
    assert str(long_path) == expected_prefix + "a" * 200 and to_long_path(long_path) == long_path
    assert strip_long_path_prefix(long_path) == Path(root, "a" * 200)
