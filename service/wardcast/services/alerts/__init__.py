"""Storing, sending and answering alerts."""
