"""From a solution to the fields and figures that are reported."""
