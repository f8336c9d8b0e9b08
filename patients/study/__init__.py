"""Many scans: their table, their solves, and their comparison."""
