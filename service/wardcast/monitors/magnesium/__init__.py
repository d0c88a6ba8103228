"""Measured magnesium against its range."""
