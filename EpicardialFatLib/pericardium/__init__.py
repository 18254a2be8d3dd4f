"""Prediction, quality checks and manual editing of the pericardium."""
