"""The entry point of the Epicardial Fat module, which `EpicardialFatSlicer` and `EpicardialFatLib` implement."""

from typing import TYPE_CHECKING, Any

from EpicardialFatSlicer.entry import PanelWidget, initialize_module
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleLogic

if TYPE_CHECKING:
    from EpicardialFatLib import Result


class EpicardialFat(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("Epicardial Fat")
        initialize_module(parent, "EpicardialFat")
        parent.helpText = _(
            "Segments the pericardium on CT and measures the fat inside it. Select a volume and press Segment, or open "
            "a folder as a reading list. Tooltips name the keyboard shortcuts. Research software, not a medical device."
        )
        parent.acknowledgementText = _(
            "The model was trained on the Cardiac Fat Database (Rodrigues et al., 2016), with pericardium masks by "
            "Ben\u010devi\u0107 et al. (2021), and on chest CT from The Cancer Imaging Archive."
        )


class EpicardialFatWidget(PanelWidget):
    PANEL = "epicardial.panel", "EpicardialPanel"


class EpicardialFatLogic(ScriptedLoadableModuleLogic):
    """The interface for the Python console and for scripts. It requires neither a panel nor a main window."""

    def measure(self, volume: Any, *, overwrite: bool = False, **options: Any) -> "Result":
        """Measure a volume node, and add its segments to the scene, where the panel can correct them.

        Args:
            volume: A scalar volume node of the scene.
            overwrite: Whether to replace a case that a reader has corrected or decided.
            **options: `height_cm`, `weight_kg` and the other options of `EpicardialFatLib.measure`.

        Returns:
            The same `Result` as `EpicardialFatLib.measure`.
        """
        from EpicardialFatSlicer.panel.epicardial.console import measure_volume

        return measure_volume(volume, overwrite=overwrite, **options)
