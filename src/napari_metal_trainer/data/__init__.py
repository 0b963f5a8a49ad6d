"""Files and layers to checked, split, staged arrays."""
