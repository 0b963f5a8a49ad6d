"""Runs the engine as a child process, watches it and falls back."""
