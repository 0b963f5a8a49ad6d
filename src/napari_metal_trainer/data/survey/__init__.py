"""Pairs, checks, splits and stages the data of a training."""
