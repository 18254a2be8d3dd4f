"""HTML and PDF exports: case reports, the contact sheet and the cohort summary."""
