"""Noise2Void, which removes noise."""
