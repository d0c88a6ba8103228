"""Progress bars and report sections in a terminal."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table

from wardcast.errors import InputError

WIDTH_WHEN_PIPED = 120
REDRAWN_AFTER_S = 0.1
T = TypeVar("T")


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """A bar on standard error, if that is a terminal. Call what it yields with the share done, from 0 to 1."""
    console = Console(stderr=True)
    # It is drawn by the caller's thread, since a process with a second one cannot fork its workers.
    with Progress(console=console, transient=True, disable=not console.is_terminal, auto_refresh=False) as progress:
        task, drawn_at = progress.add_task(title, total=1.0), time.monotonic()

        def advance(share: float) -> None:
            nonlocal drawn_at
            if (now := time.monotonic()) - drawn_at >= REDRAWN_AFTER_S:
                progress.update(task, completed=share, refresh=True)
                drawn_at = now

        yield advance


def tracked(title: str, items: Sequence[T]) -> Iterator[T]:
    """The items, under a progress bar."""
    with progress_bar(title) as advance:
        for done, item in enumerate(items):
            advance(done / len(items))
            yield item


def print_blocks(blocks: Iterable[object]) -> None:
    """The paragraphs and tables among a report's blocks."""
    from wardcast.analysis.report import Grid, format_cell

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = WIDTH_WHEN_PIPED
    for block in blocks:
        if isinstance(block, str):
            console.print(block, end="\n\n", soft_wrap=not console.is_terminal)
        elif isinstance(block, Grid):
            first, *others = block.columns
            columns = [Column(first, overflow="fold"), *(Column(x, justify="right", overflow="fold") for x in others)]
            table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
            for row in block.rows:
                table.add_row(*map(format_cell, row))
            console.print(block.caption, style="bold")
            console.print(table)
            console.print()


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any long work, an output that cannot be written or would overwrite another file in use."""
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(f"{path} is already an input or an output of this command. Name another file.")
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"{path} cannot be written. Name a file in a folder that exists.")
        taken.add(path.resolve())
