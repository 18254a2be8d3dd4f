"""Grids, volumes and masks, and the geometric operations on them."""
