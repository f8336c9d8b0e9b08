"""Geometry files: each format as its own library reads it, and then as one kind of arrays."""
