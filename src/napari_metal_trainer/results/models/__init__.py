"""Opens and checks model folders."""
