"""`wardcast validate`."""

import typer

from wardcast.cli.cohorts import SiteModel, site_monitor
from wardcast.cli.terminal import print_blocks

commands = typer.Typer()


@commands.command()
def validate(model_file: SiteModel = None) -> None:
    """Run the published drug trials through the potassium forecaster, and fail if a figure is out of its range."""
    from wardcast.analysis.validation import TRIALS, findings_table, run_trial

    monitor = site_monitor(model_file)
    findings = [run_trial(monitor, trial) for trial in TRIALS]
    within = sum(finding.holds for finding in findings)
    verdict = (
        f"{within} of {len(findings)} figures are within range. The drug effects were fitted to these studies, so "
        "this is no independent validation."
    )
    print_blocks([f"Model: adaptive, version {monitor.version}.", findings_table(findings), verdict])
    if within < len(findings):
        raise typer.Exit(1)
