"""Keys, sign-ins and the audit log."""
