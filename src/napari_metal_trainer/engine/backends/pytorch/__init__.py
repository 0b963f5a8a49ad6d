"""The PyTorch back end: NVIDIA GPUs everywhere, and Apple's through MPS."""
