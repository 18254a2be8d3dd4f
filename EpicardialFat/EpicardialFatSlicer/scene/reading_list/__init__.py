"""The review of a reading list in the scene: the session, filtering and sorting, and reader notes."""
