"""`wardcast openapi`."""

import json
import tempfile

import typer

commands = typer.Typer()


@commands.command()
def openapi() -> None:
    """Print the OpenAPI spec."""
    from wardcast.api.app import create_app
    from wardcast.services.context import App
    from wardcast.settings import Settings
    from wardcast.storage.database import Database

    with tempfile.TemporaryDirectory() as folder:
        spec = create_app(App(Settings(), Database(f"sqlite:///{folder}/unused.db"))).openapi()
    typer.echo(json.dumps(spec, indent=2))
