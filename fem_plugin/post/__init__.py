"""From a solution to figures, files and the report."""
