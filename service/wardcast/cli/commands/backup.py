"""`wardcast backup` and `wardcast restore`."""

from pathlib import Path
from typing import Annotated

import typer

from wardcast.cli.site import operator

commands = typer.Typer()


@commands.command()
def backup(file: Annotated[Path, typer.Argument(help="A new file, which only you will be able to read.")]) -> None:
    """Copy the whole database as it is at one instant. The service may keep running."""
    from wardcast.services.operations import backups
    from wardcast.settings import Settings

    if not backups.back_up(Settings(), operator(), file):
        typer.echo("The database's disk is full or read-only, so this backup is not in the audit trail.", err=True)
    typer.echo(f"Wrote {file}, {file.stat().st_size:,} bytes. It holds patient data, and is not encrypted.")


@commands.command()
def restore(file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="From `wardcast backup`.")]) -> None:
    """Fill an empty database from a backup."""
    from wardcast.services.operations import backups
    from wardcast.settings import Settings

    backups.restore(Settings(), operator(), file)
    typer.echo(f"Restored {file}. Send the later events again, and repeat later erasures and key revocations.")
