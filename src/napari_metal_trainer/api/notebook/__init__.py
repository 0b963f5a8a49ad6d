"""What a Jupyter notebook displays."""
