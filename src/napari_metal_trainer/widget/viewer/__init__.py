"""The viewer as the tabs see it: the chosen layers, their boxes, overlays and the camera."""
