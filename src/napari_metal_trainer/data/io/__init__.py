"""Files, arrays and layers as lazy stacks with axes and a voxel size."""
