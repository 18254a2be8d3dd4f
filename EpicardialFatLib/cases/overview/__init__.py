"""Overview images of a whole heart. A panel only has to display them and forward mouse clicks."""
