"""What describes a model: its network, its normalisation and its card."""
