"""Simulated nuclei: the samples, and all that the starters have ever seen."""
