"""StarDist's targets, loss, suppression and scoring."""
