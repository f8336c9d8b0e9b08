"""Fitting one subject, and predicting with it."""
