"""Segmentation of visceral, subcutaneous and intermuscular fat and of skeletal muscle in the abdomen."""
