"""Train StarDist and Noise2Void on your own laptop."""
