"""Generic modal dialogs."""

from collections.abc import Sequence

import qt
import slicer


def prompt_for_text(title: str, label: str, default_text: str = "", choices: Sequence[str] = ()) -> str | None:
    """Ask for text in a dialog with `title`, `label` and `default_text`. Return None if the user cancels.

    `choices` are only suggestions: any other text can be typed.
    """
    dialog = qt.QInputDialog(slicer.util.mainWindow())
    dialog.setWindowTitle(title)
    dialog.setLabelText(label)
    if choices:
        dialog.setComboBoxEditable(True)
        dialog.setComboBoxItems(list(choices))
        dialog.findChild(qt.QComboBox).lineEdit().connect("returnPressed()", dialog, "accept()")
    dialog.setTextValue(default_text)
    answer = str(dialog.textValue()).strip() if dialog.exec_() else None
    dialog.deleteLater()
    return answer


def show_list_dialog(title: str, summary: str, lines: Sequence[str]) -> None:
    """Show a dialog called `title`, with `summary` above the scrollable, copyable `lines`."""
    dialog = qt.QDialog(slicer.util.mainWindow())
    dialog.setWindowTitle(title)
    dialog.resize(560, 320)
    label = qt.QLabel()
    text_edit = qt.QPlainTextEdit()
    buttons = qt.QDialogButtonBox()
    label.textFormat = qt.Qt.PlainText
    label.wordWrap = True
    label.text = summary
    text_edit.readOnly = True
    text_edit.plainText = "\n".join(lines)
    buttons.standardButtons = qt.QDialogButtonBox.Ok
    buttons.connect("accepted()", dialog, "accept()")
    layout = qt.QVBoxLayout(dialog)
    for widget in (label, text_edit, buttons):
        layout.addWidget(widget)
    dialog.exec_()
    dialog.deleteLater()
