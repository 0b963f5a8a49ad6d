"""This machine's cores, memory and GPUs, and what trials found out about them."""
