"""Code shared by the entry points of both modules. It imports little, because Slicer loads it at every start."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

_MODULE_DIRECTORY = Path(__file__).resolve().parents[1]
# The library and the resources are beside the modules when installed, and one directory up in a checkout.
_LIBRARY_ROOT = _MODULE_DIRECTORY if (_MODULE_DIRECTORY / "EpicardialFatLib").is_dir() else _MODULE_DIRECTORY.parent


def initialize_module(module: Any, icon_name: str) -> None:
    """Set the shared metadata and the icon `icon_name` on the Slicer `module`, and make the library importable."""
    # Extend the path now, so that the Python console can import the library before any panel opens.
    if str(_LIBRARY_ROOT) not in sys.path:
        sys.path.insert(0, str(_LIBRARY_ROOT))
    module.categories = [translate("qSlicerAbstractCoreModule", "Quantification")]
    module.dependencies = ["Colors", "Markups", "Plots", "SegmentEditor", "Segmentations", "Volumes"]
    module.contributors = ["The EpicardialFat developers"]
    module.icon = qt.QIcon(str(_LIBRARY_ROOT / "Resources" / "Icons" / f"{icon_name}.png"))


class PanelWidget(ScriptedLoadableModuleWidget):
    """A module widget that delegates to a panel, which is imported only when the module is first opened."""

    PANEL: tuple[str, str]  # The panel's module within the `panel` package, and its class name.

    def setup(self) -> None:
        super().setup()
        module_name, class_name = self.PANEL
        panel_type = getattr(import_module(f".panel.{module_name}", __package__), class_name)
        self.panel = panel_type(self.layout)

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.cleanup()
