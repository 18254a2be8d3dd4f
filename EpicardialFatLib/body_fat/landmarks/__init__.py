"""Localization of the abdomen, thorax and neck by matching a scan's slices to those of an exemplar scan."""
