"""The Apply tab."""
