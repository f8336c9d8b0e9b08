"""The strain energies, each written once."""
