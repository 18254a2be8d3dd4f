"""Geometric operations with which a reader corrects the pericardium: drags, strokes and drawn contours."""
