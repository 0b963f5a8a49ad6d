"""Ways to run a Keras model's layers and weights."""
