"""Classes of tissue and their subjects, and the files that hold them."""
