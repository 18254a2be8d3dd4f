"""Tests of notes to which several readers contribute."""

from EpicardialFatSlicer.scene.reading_list.notes import get_reader_note, merge_reader_note

from EpicardialFatLib.results.record import Review


def test_each_reader_changes_only_their_own_part_of_a_note():
    first_review = Review(reader="Anna", note="stent [LAD]?")
    review = Review(reader="Anna", note=merge_reader_note(first_review, "Ben", "none seen"))
    assert review.note == "[Anna] stent (LAD)? [Ben] none seen"
    assert get_reader_note(review, "Ben") == "none seen"
    assert get_reader_note(review, "Cleo") == ""
    assert merge_reader_note(review, "Anna", "") == "[Ben] none seen"
