"""The imaged state, and loading on from it."""
