"""The dialogs for a second read and for reader agreement."""

from html import escape
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from ...reading_list.export_menu import open_in_viewer


def prompt_for_sample(reader: str) -> tuple[str, int, int] | None:
    """Ask for the reader's name (by default `reader`), the sample size in percent and the seed; None on Cancel."""
    dialog = qt.QDialog(slicer.util.mainWindow())
    dialog.setWindowTitle(_("Blinded second read"))
    form = qt.QFormLayout(dialog)
    description_label = qt.QLabel(
        _(
            "You read a random sample of the cases, starting from the automatic contours and blinded to the first "
            "reading. The first reading remains the reported one."
        )
    )
    description_label.wordWrap = True
    name_edit = qt.QLineEdit()
    sample_spin_box = qt.QSpinBox()
    seed_spin_box = qt.QSpinBox()
    buttons = qt.QDialogButtonBox()
    name_edit.objectName = "name"
    sample_spin_box.objectName = "share"
    name_edit.text = reader
    sample_spin_box.setRange(1, 100)
    sample_spin_box.suffix = " %"
    sample_spin_box.value = 20
    seed_spin_box.setRange(0, 999_999)
    seed_spin_box.value = 1
    seed_spin_box.toolTip = _("The same seed samples the same cases, for any reader")
    buttons.standardButtons = qt.QDialogButtonBox.Ok | qt.QDialogButtonBox.Cancel
    buttons.connect("accepted()", dialog, "accept()")
    buttons.connect("rejected()", dialog, "reject()")
    form.addRow(description_label)
    for label, field in (
        (_("Your name or initials:"), name_edit),
        (_("Sample size:"), sample_spin_box),
        (_("Random seed:"), seed_spin_box),
    ):
        form.addRow(label, field)
    form.addRow(buttons)
    answer = (name_edit.text.strip(), sample_spin_box.value, seed_spin_box.value) if dialog.exec_() else None
    dialog.deleteLater()
    return answer


def prompt_for_choice(title: str, label: str, choices: list[str]) -> int | None:
    """Ask for one of `choices` in a dialog with `title` and `label`, and return its index, or None on Cancel.

    The last choice is the default. A single choice is returned without a dialog.
    """
    if len(choices) == 1:
        return 0
    dialog = qt.QInputDialog(slicer.util.mainWindow())
    dialog.setWindowTitle(title)
    dialog.setLabelText(label)
    dialog.setComboBoxItems(choices)
    dialog.setTextValue(choices[-1])
    answer = choices.index(dialog.textValue()) if dialog.exec_() else None
    dialog.deleteLater()
    return answer


def show_agreement_dialog(report_path: Path, lines: list[str], can_adjudicate: bool) -> bool:
    """Show the summary `lines` with a button that opens `report_path`, and return whether to adjudicate.

    The Adjudicate button is enabled only if `can_adjudicate`.
    """
    dialog = qt.QDialog(slicer.util.mainWindow())
    dialog.setWindowTitle(_("Reader agreement"))
    dialog.resize(620, 520)
    text_browser = qt.QTextBrowser()
    buttons = qt.QDialogButtonBox()
    text_browser.html = "<pre>{}</pre>".format(escape("\n".join(lines)))
    report_button = buttons.addButton(_("Open the report with its plots"), qt.QDialogButtonBox.ActionRole)
    report_button.connect("clicked()", lambda: open_in_viewer(report_path))
    buttons.addButton(_("Adjudicate these cases"), qt.QDialogButtonBox.AcceptRole).enabled = can_adjudicate
    buttons.addButton(qt.QDialogButtonBox.Close)
    buttons.connect("accepted()", dialog, "accept()")
    buttons.connect("rejected()", dialog, "reject()")
    layout = qt.QVBoxLayout(dialog)
    for widget in (text_browser, buttons):
        layout.addWidget(widget)
    should_adjudicate = bool(dialog.exec_())
    dialog.deleteLater()
    return should_adjudicate
