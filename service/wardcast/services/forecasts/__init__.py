"""Assessing patients, and serving forecasts and the worklist."""
