"""Runs networks with TensorFlow."""
