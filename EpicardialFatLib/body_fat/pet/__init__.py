"""Conversion of PET series to standardized uptake values (SUV), and their pairing and registration with CT."""
