"""Finds or builds the engine's environment."""
