"""Tables: reading delimited text, and the events file."""
