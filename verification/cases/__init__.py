"""The cases of `nnmat verify`."""
