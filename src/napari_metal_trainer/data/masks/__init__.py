"""What the values of a label image mean."""
