"""Judging, applying and sharing a model."""
