"""Answers that come from outside nnmat."""
