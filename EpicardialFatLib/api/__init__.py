"""The public Python API: one function for each analysis type, and the `Result` that it returns."""
