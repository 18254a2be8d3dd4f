"""The requirements of Slicer's extension catalog that can be checked from the source tree."""

import json
import re
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[1]


def test_catalog_entry_matches_cmake_metadata_and_its_files_exist():
    entry = json.loads((REPOSITORY_ROOT / "EpicardialFat.json").read_text())
    cmake_metadata = dict(
        re.findall(r'set\(EXTENSION_(\w+) "(.*)"\)', (REPOSITORY_ROOT / "CMakeLists.txt").read_text())
    )
    assert (cmake_metadata["CATEGORY"], cmake_metadata["DEPENDS"], entry["build_dependencies"]) == (
        entry["category"],
        "NA",
        [],
    )
    assert cmake_metadata["HOMEPAGE"].startswith(entry["scm_url"])
    raw_url_prefix = entry["scm_url"].replace("github.com", "raw.githubusercontent.com") + f"/{entry['scm_revision']}/"
    for url in [cmake_metadata["ICONURL"], *cmake_metadata["SCREENSHOTURLS"].split()]:
        assert (REPOSITORY_ROOT / url.removeprefix(raw_url_prefix)).is_file()


def test_every_module_and_resource_is_installed():
    cmake_text = (REPOSITORY_ROOT / "EpicardialFat/CMakeLists.txt").read_text()
    assert all(
        f"NAME {path.stem} SCRIPTS {path.name}" in cmake_text for path in REPOSITORY_ROOT.glob("EpicardialFat/*.py")
    )
    expected_directories = {path.name for path in (REPOSITORY_ROOT / "Resources").iterdir()} - {"Training"}
    assert set(re.findall(r"Resources/(\w+)/\*", cmake_text)) == expected_directories
