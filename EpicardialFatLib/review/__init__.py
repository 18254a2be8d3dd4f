"""The readers' workflow: reading lists, background loading and saving, second reads and adjudication."""
