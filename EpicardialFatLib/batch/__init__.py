"""Batch processing, independent of the analysis type: planning cases, and running their jobs in parallel."""
