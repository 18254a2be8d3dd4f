"""The sections of the Epicardial Fat panel."""
