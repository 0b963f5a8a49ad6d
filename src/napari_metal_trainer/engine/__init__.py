"""The child process: the only importer of TensorFlow, stardist, n2v and csbdeep."""
