"""A dialog that selects series from Slicer's DICOM database."""

from pathlib import Path

import ctk
import qt
import slicer
from slicer.i18n import tr as _

from EpicardialFatLib.errors import InputError


def prompt_for_dicom_files() -> list[Path]:
    """Return the files of the series that the user selects. The most suitable series of each study is measured."""
    database = slicer.dicomDatabase
    if database is None or not database.isOpen or not database.patients():
        raise InputError(
            _("Slicer's DICOM database is empty. Import scans in the DICOM module, or open their folder here.")
        )
    dialog = qt.QDialog(slicer.util.mainWindow())
    dialog.setWindowTitle(_("Choose patients, studies or series"))
    dialog.resize(900, 600)
    table_manager = ctk.ctkDICOMTableManager()
    table_manager.setDICOMDatabase(database)
    buttons = qt.QDialogButtonBox()
    buttons.standardButtons = qt.QDialogButtonBox.Ok | qt.QDialogButtonBox.Cancel
    buttons.connect("accepted()", dialog, "accept()")
    buttons.connect("rejected()", dialog, "reject()")
    layout = qt.QVBoxLayout(dialog)
    for widget in (
        qt.QLabel(_("Each study becomes one case. With nothing selected, all patients are included.")),
        table_manager,
        buttons,
    ):
        layout.addWidget(widget)
    series_uids: list[str] = []
    if dialog.exec_():
        patients = table_manager.currentPatientsSelection() or database.patients()
        study_uids = table_manager.currentStudiesSelection() or [
            uid for patient in patients for uid in database.studiesForPatient(patient)
        ]
        series_uids = table_manager.currentSeriesSelection() or [
            uid for study_uid in study_uids for uid in database.seriesForStudy(study_uid)
        ]
    dialog.deleteLater()
    return [Path(file) for uid in series_uids for file in database.filesForSeries(uid)]
