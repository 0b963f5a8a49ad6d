"""Applies a model to arrays, layers and files."""
