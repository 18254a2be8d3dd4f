"""The Study menu: blinded second reads, reader agreement, adjudication and comparison with a prior study."""
