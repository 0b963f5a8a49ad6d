"""What can be done with a run that has a model. `Run` is the way in."""
