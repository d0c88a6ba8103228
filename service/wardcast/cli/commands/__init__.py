"""One module per command or group. Each has a Typer `commands`, and imports its heavy parts when it runs."""
