"""A TensorFlow plugin for Linux with the kernels of Apple's Metal plugin. See README.md."""
