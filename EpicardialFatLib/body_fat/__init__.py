"""Measurement of abdominal fat and brown fat: the methods, and the cases, records and stores that they produce."""
