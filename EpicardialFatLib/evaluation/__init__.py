"""Evaluation of segmentations against a reference, with the metrics that the literature reports."""
