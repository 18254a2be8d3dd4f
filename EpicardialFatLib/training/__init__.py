"""Training of the networks from labeled scans. It requires the `train` extra."""
