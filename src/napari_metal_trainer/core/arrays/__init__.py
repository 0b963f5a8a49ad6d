"""Boxes, tiles and matches of arrays, in memory and on disk."""
