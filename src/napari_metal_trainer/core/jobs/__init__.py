"""What the supervisor asks of the engine, and the engine's answers."""
