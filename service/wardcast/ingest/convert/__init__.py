"""`wardcast convert`: public databases, a site's own tables and its messages, as one events file."""
