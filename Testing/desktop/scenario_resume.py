"""Resumes the reading list after the simulated crash that ends `scenario_reading_list`."""

import json

from driver import (
    WORK_DIRECTORY,
    click_at_position,
    click_widget,
    get_displayed_volume_ml,
    get_panel,
    get_workspace,
    run_scenario,
    wait_until,
)


def run_steps():
    displayed = json.loads((WORK_DIRECTORY / "displayed.json").read_text())
    click_widget(get_panel().list_section.ui.resume)
    wait_until(lambda: get_workspace().case)
    assert get_workspace().case.record.case_id == displayed["last_case_id"]
    assert get_displayed_volume_ml() == displayed["volumes_ml"][displayed["last_case_id"]]
    assert get_panel().list_section.ui.progress.text == "11 of 12 decided"
    header = get_panel().list_section.ui.cases.header()
    # Sorting by the status column puts the undecided case first.
    click_at_position(header, header.sectionViewportPosition(3) + 15, 8)
    assert get_panel().list_section.ui.cases.topLevelItem(0).text(0) == displayed["last_case_id"]


run_scenario(run_steps)
