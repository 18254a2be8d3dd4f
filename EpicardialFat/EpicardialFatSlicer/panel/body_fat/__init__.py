"""The sections of the Body Fat panel."""
