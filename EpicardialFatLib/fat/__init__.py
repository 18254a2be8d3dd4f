"""Classification of epicardial and paracardial fat, and measures of its distribution."""
