"""A run's report and methods paragraph."""
