"""What the Train tab shows before a run."""
