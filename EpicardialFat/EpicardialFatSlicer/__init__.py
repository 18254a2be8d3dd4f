"""The 3D Slicer integration: `scene` holds the MRML logic, and `panel` the Qt user interface.

In both layers, `common` imports no sibling package, `reading_list` builds on `common`, and `epicardial` and `body_fat`
build on those two.
"""
