"""Rounds, backups and health."""
