"""The dock: the only importer of Qt and napari. It shows state and decides nothing."""
