"""The table of a segmentation's nuclei."""
