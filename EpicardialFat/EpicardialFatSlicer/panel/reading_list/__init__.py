"""The review workflow of both panels: the case table, decisions, export and the base panel."""
