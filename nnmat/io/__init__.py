"""Tables in, and files, figures and pages out."""
