"""Table exports: the Excel workbook, the reading log and the column descriptions."""
