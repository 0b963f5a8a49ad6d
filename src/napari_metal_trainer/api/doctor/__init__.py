"""Checks the installation and every device."""
