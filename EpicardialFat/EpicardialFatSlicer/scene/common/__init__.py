"""Scene logic that every analysis shares: node conversion, observers, slice views and the base workspace."""
