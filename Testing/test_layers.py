"""Imports respect the order of the layers."""

import ast
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).parents[1]
LAYERS = [
    *("errors", "flags", "messages", "diagnostics", "progress", "threads", "resources", "sheets"),
    *("images", "phantom", "networks", "body", "denoising", "results", "batch", "review", "fat", "pericardium"),
    *("cases", "body_fat", "exports", "evaluation", "training", "api", "cli"),
]
SLICER_PACKAGE = REPOSITORY_ROOT / "EpicardialFat/EpicardialFatSlicer"
# For a subpackage of `scene/` or `panel/`: the subpackages that it must not import from either layer.
FORBIDDEN_SUBPACKAGES = {
    "common": {"reading_list", "epicardial", "body_fat"},
    "reading_list": {"epicardial"},
    "body_fat": {"epicardial"},
}


def iter_imports(path, *, include_members=False):
    """Yield each import of the file at `path` as a list of names, starting with the top-level package.

    With `include_members`, `from a import b` also yields `[a, b]`, because `b` may be a subpackage.
    """
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            parents = path.relative_to(REPOSITORY_ROOT).parts[: -node.level] if node.level else ()
            module_parts = [*parents, *filter(None, (node.module or "").split("."))]
            yield module_parts
            if include_members:
                yield from ([*module_parts, alias.name] for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_the_library_imports_only_lower_layers_and_nothing_of_slicer():
    for path in (REPOSITORY_ROOT / "EpicardialFatLib").rglob("[a-z]*.py"):
        layer_index = LAYERS.index(path.relative_to(REPOSITORY_ROOT).with_suffix("").parts[1])
        for top_package, *submodule_names in iter_imports(path):
            assert top_package not in ("slicer", "qt", "vtk", "EpicardialFatSlicer"), path
            assert (
                top_package != "EpicardialFatLib"
                or not submodule_names
                or LAYERS.index(submodule_names[0]) <= layer_index
            ), (path, submodule_names)


def test_the_scene_layer_has_no_qt():
    for path in REPOSITORY_ROOT.glob("EpicardialFat/*/scene/**/*.py"):
        assert not any({"qt", "ctk", "panel"} & set(names) for names in iter_imports(path)), path


@pytest.mark.parametrize("layer", ["scene", "panel"])
@pytest.mark.parametrize("subpackage", FORBIDDEN_SUBPACKAGES)
def test_a_slicer_subpackage_imports_no_more_specific_subpackage(layer, subpackage):
    paths = sorted((SLICER_PACKAGE / layer / subpackage).rglob("*.py"))
    assert paths
    violations = set()
    for path in paths:
        for names in iter_imports(path, include_members=True):
            if SLICER_PACKAGE.name in names:
                imported_parts = names[names.index(SLICER_PACKAGE.name) + 1 :][:2]  # The layer and its subpackage.
                if FORBIDDEN_SUBPACKAGES[subpackage].intersection(imported_parts):
                    violations.add(f"{path.relative_to(SLICER_PACKAGE)} imports {'.'.join(imported_parts)}")
    assert not violations
