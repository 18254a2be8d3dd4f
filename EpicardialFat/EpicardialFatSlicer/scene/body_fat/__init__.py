"""The scene logic of the abdominal and brown fat analyses."""
