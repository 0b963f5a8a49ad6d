"""Shares a model as a folder or a bioimage.io package."""
