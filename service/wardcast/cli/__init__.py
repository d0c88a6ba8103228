"""The `wardcast` command."""

import atexit
import gc
import importlib
import io
import pkgutil
import sys

import typer
from pydantic import ValidationError

from wardcast.cli import commands
from wardcast.errors import ConflictError, InputError, NotFoundError, TryLaterError

EXTRAS = {
    "pandas": "analysis",
    "SALib": "analysis",
    "sklearn": "analysis",
    "statsmodels": "analysis",
    "catboost": "ensemble",
    "lightgbm": "ensemble",
    "skops": "ensemble",
    "xgboost": "ensemble",
}

app = typer.Typer(
    help="Prescribing monitoring: forecasts and flags from labs and orders.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in pkgutil.iter_modules(commands.__path__):
    app.add_typer(importlib.import_module(f"{commands.__name__}.{module.name}").commands)


def main() -> None:
    # Most objects come from imports and never die, so collecting often, or at the exit, only costs time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal or a pipe that lacks a character, such as "≥"
    try:
        app()
    except (InputError, NotFoundError, ConflictError, TryLaterError, OSError) as error:
        raise SystemExit(f"wardcast: {error}") from None
    except ValidationError as error:
        raise SystemExit(f"wardcast: {'; '.join(_faults(error))}") from None
    except ModuleNotFoundError as error:
        if (extra := EXTRAS.get(error.name or "")) is None:
            raise
        raise SystemExit(f"wardcast: this needs the {extra} extra. In the checkout: pip install '.[{extra}]'") from None


def _faults(error: ValidationError) -> list[str]:
    from wardcast.settings import variables

    faults = []
    for fault in error.errors():
        path = [str(part) for part in fault["loc"]] or [error.title]
        name = variables().get((error.title, path[0]), ".".join(path))
        faults.append(f"{name}: {fault['msg'].removeprefix('Value error, ')}")
    return faults
