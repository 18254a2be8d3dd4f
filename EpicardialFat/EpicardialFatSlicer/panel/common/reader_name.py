"""The reader's name, recorded with each correction and decision. It is requested once, and shared by both modules."""

import getpass
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from EpicardialFatLib.errors import InputError

from ...scene.common.observers import Signal
from ...scene.common.workspace import Workspace
from .dialogs import prompt_for_text

_SETTINGS_KEY = "EpicardialFat/reader"


class ReaderNameSetting:
    def __init__(self, workspace: Workspace[Any]) -> None:
        self._workspace = workspace
        self.changed = Signal()
        self.load_name()

    def load_name(self) -> None:
        self._workspace.reader = slicer.util.settingsValue(_SETTINGS_KEY, "").strip()
        self.changed.emit()

    def save_name(self, name: str) -> None:
        """Store `name` in the application settings, and use it from now on."""
        qt.QSettings().setValue(_SETTINGS_KEY, name.strip())
        self.load_name()

    def require_name(self) -> str:
        """Return the reader's name, prompting for it if it is not set. Raise `InputError` if none is entered."""
        if not self._workspace.reader:
            self.prompt_for_name()
        if not self._workspace.reader:
            raise InputError(_("A decision needs the reader's name or initials."))
        return self._workspace.reader

    def prompt_for_name(self) -> None:
        question = _("Your name or initials, to be recorded with your decisions:")
        if name := prompt_for_text(_("Reader's name"), question, self._workspace.reader or getpass.getuser()):
            self.save_name(name)
