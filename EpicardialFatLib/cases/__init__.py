"""Epicardial fat cases: their delineation, edits, measurements, record and batch task."""
