"""The files that a folder job writes."""
