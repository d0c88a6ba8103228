"""Storing and reading patients' records."""
