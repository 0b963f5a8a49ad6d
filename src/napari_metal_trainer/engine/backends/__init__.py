"""The frameworks that run a network."""
