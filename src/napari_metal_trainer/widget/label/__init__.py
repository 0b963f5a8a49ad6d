"""The Label tab: from an image to labels, by clicking."""
