"""The Qt user interface, which binds the .ui files to the scene layer."""
