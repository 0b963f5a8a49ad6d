"""Opens, judges, reports on and shares a model."""
