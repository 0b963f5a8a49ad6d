"""StarDist, which segments nuclei."""
