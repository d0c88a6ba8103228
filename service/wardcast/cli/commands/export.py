"""`wardcast export`."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from wardcast.cli.site import open_site
from wardcast.cli.terminal import check_outputs

commands = typer.Typer()


@commands.command()
def export(
    out: Annotated[Path, typer.Option(help="Write the events file here. A name that ends in .gz is gzipped.")],
) -> None:
    """Write the database's standing events as an events file, for `backtest` and `calibrate`."""
    from wardcast.ingest.tables.events_writer import write_events
    from wardcast.record.events import Event
    from wardcast.services.records.standing import standing_events

    counts: Counter[str] = Counter()
    with open_site() as (app, caller):
        check_outputs([out], [app.database.file])

        def counted() -> Iterator[tuple[str, str, Event]]:
            for entry in standing_events(app, caller):
                counts[entry[0]] += 1
                yield entry

        # Nobody else can read the file while it grows, and a failure leaves no part of it.
        with tempfile.TemporaryDirectory(dir=out.parent) as private:
            partial = Path(private, out.name)
            write_events(partial, counted())
            partial.chmod(0o600)
            partial.replace(out)
    typer.echo(f"Wrote {out}: {counts.total():,} events of {len(counts):,} patients. It holds patient data.")
