"""What the host and the engine share. It imports pydantic and NumPy only."""
