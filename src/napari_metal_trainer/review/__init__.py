"""What every method's review is made of: held-out data, an earlier run, and pictures."""
