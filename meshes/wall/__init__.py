"""From a lumen or a user's mesh to a wall of cells."""
