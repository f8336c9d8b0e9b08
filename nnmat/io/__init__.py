"""Material files, reports and other output."""
