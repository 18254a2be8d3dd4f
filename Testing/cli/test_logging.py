"""A failure can be traced from the log, which names no patient unless the user asks for exception messages."""

import pytest

from EpicardialFatLib.cases.task import EpicardialTask


@pytest.fixture
def failing_cohort(cohort, monkeypatch):
    def raise_key_error(*_):
        raise KeyError(f"{cohort.scans_directory}/Jane Roe")

    monkeypatch.setattr(EpicardialTask, "measure_case", raise_key_error)
    return cohort


@pytest.mark.parametrize("options", [[], ["--verbose"]])
def test_an_unexpected_exception_is_logged_without_its_message_or_a_path(failing_cohort, capsys, options):
    assert failing_cohort.run_batch("--jobs", 1, *options) == 1
    log = capsys.readouterr().err
    assert "ERROR KeyError" in log
    assert "batch/job.py" in log
    assert "in raise_key_error" in log
    assert "Roe" not in log
    assert str(failing_cohort.scans_directory.parent) not in log
    assert ("numpy" in log and "failed after" in log) == bool(options)


def test_the_second_verbose_flag_adds_the_exception_message(failing_cohort, capsys):
    failing_cohort.run_batch("--jobs", 1, "-vv")
    assert "Jane Roe" in capsys.readouterr().err
