"""`wardcast keys`."""

from datetime import datetime
from typing import Annotated, Literal

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from wardcast.cli.site import open_site

commands = typer.Typer()
keys_app = typer.Typer(help="Make, list, expire and revoke API keys.", no_args_is_help=True)
commands.add_typer(keys_app, name="keys")

RoleName = Literal["read", "write", "admin"]
KeyId = Annotated[int, typer.Argument(min=1, max=2**62, help="As `wardcast keys list` shows it.")]


@keys_app.command()
def create(
    name: Annotated[str, typer.Argument(help="Who will use it. The audit trail shows this name.")],
    role: Annotated[RoleName, typer.Option(help="read reads, write also posts, and admin does all.")],
    expires_in_days: Annotated[float | None, typer.Option(min=0, max=36_500)] = None,
    ward: Annotated[list[str] | None, typer.Option(help="Limit it to this ward's patients. May be repeated.")] = None,
) -> None:
    """Print a new API key, and nothing else. It cannot be shown again."""
    from wardcast.services.access import keys

    with open_site() as (app, caller):
        typer.echo(keys.create_key(app, caller, name, role, expires_in_days, ward or None).key)


@keys_app.command("list")
def list_keys() -> None:
    """Show every key's id, name, role, dates and wards."""
    from wardcast.services.access import keys

    table = Table("id", "name", "role", "created (UTC)", "expires", "revoked", "wards", box=None)
    with open_site() as (app, _):
        for key in keys.list_keys(app):
            dates = map(_minute, (key.created_at, key.expires_at, key.revoked_at))
            table.add_row(str(key.id), Text(key.name), key.role, *dates, Text(", ".join(key.wards or ["all"])))
    Console().print(table)


@keys_app.command()
def revoke(key_id: KeyId) -> None:
    """Refuse a key from now on."""
    from wardcast.services.access import keys

    with open_site() as (app, caller):
        typer.echo(f"Revoked the key of {keys.revoke_key(app, caller, key_id).name}.")


@keys_app.command()
def expire(key_id: KeyId, in_days: Annotated[float, typer.Option(min=0, max=36_500)]) -> None:
    """Set how much longer a key lasts."""
    from wardcast.services.access import keys

    with open_site() as (app, caller):
        key = keys.expire_key(app, caller, key_id, in_days)
    typer.echo(f"The key of {key.name} expires at {_minute(key.expires_at)} UTC.")


def _minute(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M}" if time else ""
