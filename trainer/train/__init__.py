"""Learning a class from a cohort."""
