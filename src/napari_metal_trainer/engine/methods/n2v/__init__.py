"""Noise2Void's blind spots and loss."""
