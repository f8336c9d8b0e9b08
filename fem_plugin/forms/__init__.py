"""The weak form in UFL, and the compiled kernels that are its fast twin."""
