"""`wardcast messages` and `wardcast codes`."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from wardcast.cli.site import open_site
from wardcast.errors import InputError

commands = typer.Typer()
messages_app = typer.Typer(help="See and replay the messages and refused rows that were kept.", no_args_is_help=True)
codes_app = typer.Typer(help="List unmapped codes, check the code map, and load RxNorm.", no_args_is_help=True)
commands.add_typer(messages_app, name="messages")
commands.add_typer(codes_app, name="codes")

PAGE = 1000
_ID = typer.Argument(min=1, max=2**62, help="As `wardcast messages list` shows it.")


@messages_app.command("list")
def list_messages(
    refused: Annotated[bool, typer.Option("--refused", help="Only those refused, in whole or in part.")] = False,
) -> None:
    """Show each kept message's id, time, state and cause, the oldest first."""
    from wardcast.services.records import messages

    cursor: str | None = "0"
    with open_site() as (app, caller):
        while cursor:
            page = messages.list_messages(app, caller, int(cursor), PAGE, "refused" if refused else None)
            for kept in page.items:
                typer.echo(f"{kept.id}\t{kept.received_at:%Y-%m-%dT%H:%M:%SZ}\t{kept.door}\t{kept.state}\t{kept.cause}")
            cursor = page.next


@messages_app.command()
def show(message_id: Annotated[int, _ID]) -> None:
    """Print a kept message, with each segment on its own line."""
    from wardcast.services.records import messages

    with open_site() as (app, caller):
        body = re.sub(r"\r\n?", "\n", messages.read_message(app, caller, message_id).body or "")
    typer.echo(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", body))


@messages_app.command()
def discard(message_id: Annotated[int, _ID]) -> None:
    """Delete a kept message. The events that it gave stay."""
    from wardcast.services.records import messages

    with open_site() as (app, caller):
        messages.discard(app, caller, message_id)


@messages_app.command()
def replay(message_ids: Annotated[list[int] | None, _ID] = None) -> None:
    """Read these kept messages again, or all of them, with the code map as it is now."""
    from wardcast.ingest.service import open_interfaces
    from wardcast.services.records import messages

    states: Counter[str] = Counter()
    with open_site() as (app, caller):
        interfaces = open_interfaces(app)
        named = (interfaces.replay(caller, message_id) for message_id in sorted(set(message_ids or ())))
        for done in named if message_ids else interfaces.replay_each(caller, messages.waiting(app)):
            states[done.state] += 1
            if done.state in ("refused", "partial"):
                typer.echo(f"Message {done.id}: {done.cause}", err=True)
    refused = states["refused"] + states["partial"]
    typer.echo(f"{states['stored']} stored, {states['unmapped']} still with unmapped codes, {refused} refused.")
    raise typer.Exit(1 if refused else 0)


@codes_app.command()
def unmapped() -> None:
    """List the codes that came and are not mapped, as lines for the code map. Those that look modelled come first."""
    from wardcast.services.records import messages

    with open_site() as (app, _):
        codes = messages.unmapped_codes(app)
    tables: dict[str, list[str]] = {}
    for code in codes:
        system = f".{json.dumps(code.system or '*', ensure_ascii=False)}" if code.kind in ("labs", "drugs") else ""
        about = [code.display, f"messages: {code.messages}", code.resembles and f"may be {code.resembles}"]
        line = f'# {json.dumps(code.code, ensure_ascii=False)} = ""  # {"; ".join(filter(None, about))}'
        tables.setdefault(f"[{code.kind}{system}]", []).append(line)
    typer.echo("\n\n".join("\n".join([table, *lines]) for table, lines in tables.items()) or "# No code is unmapped.")


@codes_app.command()
def check(file: Annotated[Path | None, typer.Argument(help="By default, WARDCAST_CODE_MAP.")] = None) -> None:
    """Read a code map, and print what each code in it will be taken for."""
    from wardcast.ingest.code_map import load_code_map
    from wardcast.ingest.settings import InterfaceSettings
    from wardcast.record.products import label_of

    if (path := file or InterfaceSettings().code_map) is None:
        raise InputError("Name the code map, or set WARDCAST_CODE_MAP.")
    codes = load_code_map(path)
    for name, value in codes.model_dump(exclude={"labs", "drugs"}, exclude_defaults=True, mode="json").items():
        typer.echo(f"{name}\t{value}")
    for kind, systems in (("labs", codes.labs), ("drugs", codes.drugs)):
        for system, mapped in systems.items():
            for code, meaning in mapped.items():
                label = label_of(meaning)
                each = f"\t{label}" if kind == "drugs" and any(label.strengths) else ""
                typer.echo(f"{kind}\t{system}\t{code}\t{meaning}{each}")


@codes_app.command()
def load(file: Annotated[Path, typer.Argument(help="The release's zip, or its RXNCONSO.RRF.")]) -> None:
    """Take in an RxNorm release, so that product codes, NDCs and brands are known. Kept messages are read again."""
    from wardcast.ingest.rxnorm import read_release
    from wardcast.ingest.service import open_interfaces
    from wardcast.record.catalog import find_drugs
    from wardcast.services.records import drug_codes, messages

    names = read_release(file)
    codes, ndcs = len(names["rxnorm"]), len(names["ndc"])
    modelled = sum(bool(find_drugs(name)) for name in names["rxnorm"].values())
    with open_site() as (app, caller):
        drug_codes.load(app, names)
        typer.echo(f"Loaded {codes:,} RxNorm codes, {modelled:,} of them with a modelled drug, and {ndcs:,} NDCs.")
        waiting = messages.waiting(app, [code for code in messages.unmapped_codes(app) if code.kind == "drugs"])
        states = Counter(done.state for done in open_interfaces(app).replay_each(caller, waiting))
    if states:
        typer.echo(f"Of {states.total()} kept messages with an unknown drug, {states['stored']} are now stored whole.")
