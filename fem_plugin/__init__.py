"""The law in dolfinx: its UFL energy and kernels, a body with its terms, the solver and the prestress."""
