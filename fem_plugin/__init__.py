"""The law in dolfinx: its UFL energy, the solver, wall stress and the report."""
