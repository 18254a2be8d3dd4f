"""Searching directories and archives for scans, and selecting the series and cardiac phase to measure."""
