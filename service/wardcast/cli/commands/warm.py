"""`wardcast warm`."""

import typer

commands = typer.Typer()


@commands.command()
def warm() -> None:
    """Compile the solvers into their cache and check the monitors' settings, so that the next start is quick."""
    from wardcast.monitors.registry import load_monitors

    for name, monitor in load_monitors().items():
        monitor.warm()
        typer.echo(f"{name} {monitor.version}")
