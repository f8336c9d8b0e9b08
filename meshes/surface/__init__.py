"""From raw triangles or voxels to a smooth lumen with open ends."""
