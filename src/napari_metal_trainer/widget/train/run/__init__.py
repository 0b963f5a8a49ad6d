"""What the Train tab shows during and after a run."""
