"""Estimation and removal of CT noise, and correction of sharp reconstruction kernels."""
