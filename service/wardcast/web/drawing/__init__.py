"""Charts and diagrams, computed on the server."""
