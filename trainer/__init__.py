"""Tissue tests in; a trained class, fitted subjects and their scores out."""
