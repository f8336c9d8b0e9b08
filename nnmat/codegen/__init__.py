"""A law as generated C, Fortran or UFL."""
