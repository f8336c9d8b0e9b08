"""The strain energies, each written once, and the materials and models made of them."""
