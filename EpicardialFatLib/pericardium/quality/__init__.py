"""Quality checks of the image and the pericardium, which produce flags and review points."""
