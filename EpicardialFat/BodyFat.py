"""The entry point of the Body Fat module."""

from typing import Any

from EpicardialFatSlicer.entry import PanelWidget, initialize_module
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule


class BodyFat(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        initialize_module(parent, "BodyFat")
        parent.title = _("Body Fat")
        parent.helpText = _(
            "Measures visceral and subcutaneous fat on CT, and brown fat on PET/CT. Choose what to measure and open a "
            "folder of scans. It is not validated against expert labels. Research software, not a medical device."
        )
        parent.acknowledgementText = _("Body regions are matched to two CT scans from The Cancer Imaging Archive.")


class BodyFatWidget(PanelWidget):
    PANEL = "body_fat.panel", "BodyPanel"
