"""StarDist's post-processing: from a network's outputs to labels."""
