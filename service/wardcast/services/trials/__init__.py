"""Alert trials and targeting policies."""
