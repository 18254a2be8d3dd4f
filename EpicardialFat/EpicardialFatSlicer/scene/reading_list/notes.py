"""Per-reader parts of a case's single note. Each part is signed, so that none is overwritten or misattributed."""

import re

from EpicardialFatLib.results.record import Review

_SIGNED_NOTE_PATTERN = re.compile(r"\[([^\]]+)\] ([^\[]*)")


def get_reader_note(review: Review, reader: str) -> str:
    """Return the part of the note in `review` that `reader` signed, or an empty string."""
    return _parse_notes(review).get(_replace_brackets(reader), "")


def merge_reader_note(review: Review, reader: str, text: str) -> str:
    """Return the note of `review` with `text` as the part of `reader`, such as "[Anna] stent? [Ben] none seen"."""
    parts = _parse_notes(review) | {_replace_brackets(reader): _replace_brackets(text)}
    return " ".join(f"[{name}] {part}" for name, part in parts.items() if part)


def _parse_notes(review: Review) -> dict[str, str]:
    """Return the note's parts by reader. An unsigned note, as from a script, is attributed to the case's reader."""
    if _SIGNED_NOTE_PATTERN.match(review.note):
        return {name: text.strip() for name, text in _SIGNED_NOTE_PATTERN.findall(review.note)}
    return {_replace_brackets(review.reader): _replace_brackets(review.note)}


def _replace_brackets(text: str) -> str:
    return text.replace("[", "(").replace("]", ")")
