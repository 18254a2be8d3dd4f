"""Cases and their records, edit history and storage in a results directory, independent of the analysis type."""
