"""`wardcast models`, `wardcast estimate` and `wardcast workflow`."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wardcast.cli.terminal import check_outputs, print_blocks, progress_bar
from wardcast.errors import InputError

if TYPE_CHECKING:
    from wardcast.analysis.backtest.cohort import Cohort
    from wardcast.analysis.population.nonmem import Data
    from wardcast.analysis.population.spec import Spec
    from wardcast.analysis.population.study import PopulationStudy, Step

commands = typer.Typer()

DataFile = Annotated[Path, typer.Argument(help="An events file, or data in NONMEM's layout.")]
ModelName = Annotated[
    str | None, typer.Option("--model", help="One of `wardcast models`, as its template has it. By default, potassium.")
]
SpecFile = Annotated[Path | None, typer.Option("--spec", help="Your own specification, in place of --model.")]
Replicates = Annotated[int, typer.Option("--bootstrap", min=0, max=10_000, help="Resamples of the patients.")]
Patients = Annotated[int, typer.Option(min=2, help="The most patients to fit, chosen at random.")]
ModelOut = Annotated[Path | None, typer.Option(help="Write a model file for the service, with the estimates.")]
Cap = Annotated[bool, typer.Option(help="Cap the model file's variances at a CV of 80%, as the paper does.")]
Workers = Annotated[int | None, typer.Option(min=1, max=256, help="By default, one for each core.")]
Seed = Annotated[int, typer.Option(min=0)]


@commands.command()
def models(name: Annotated[str | None, typer.Argument(help="Print this model's specification.")] = None) -> None:
    """List the models that can be estimated, or print one's specification, to edit and pass as --spec."""
    from wardcast.analysis.population.registry import MODELS, find_model

    if name:
        typer.echo(find_model(name).template.read_text(encoding="utf-8"), nl=False)
    else:
        typer.echo("\n".join(f"{each.name:12}{each.summary}" for each in MODELS.values()))


@commands.command()
def estimate(
    data: DataFile,
    model: ModelName = None,
    spec_file: SpecFile = None,
    replicates: Replicates = 0,
    profile: Annotated[bool, typer.Option(help="Profile the likelihood of poorly determined variances.")] = True,
    evaluate: Annotated[bool, typer.Option("--evaluate", help="Fix every value, and fit only the etas.")] = False,
    all_stays: Annotated[bool, typer.Option("--all-stays", help="Also use stays without spironolactone.")] = False,
    patients: Patients = 5000,
    report: Annotated[Path | None, typer.Option(help="Write an HTML report, with diagnostic figures.")] = None,
    predictions: Annotated[Path | None, typer.Option(help="Write PRED, IPRED, IWRES, CWRES and NPDE as CSV.")] = None,
    etas: Annotated[Path | None, typer.Option(help="Write each patient's etas and objective as CSV.")] = None,
    spec_out: Annotated[Path | None, typer.Option(help="Write the specification with its estimates.")] = None,
    model_out: ModelOut = None,
    cap: Cap = True,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")] = False,
    workers: Workers = None,
    seed: Seed = 0,
) -> None:
    """Estimate a population model by FOCE with interaction, with standard errors, shrinkage and diagnostics."""
    from wardcast.analysis.backtest.cohort import Cohort
    from wardcast.analysis.population import results
    from wardcast.analysis.population.export import choose_variances
    from wardcast.analysis.population.sections import model_file_section, study_sections
    from wardcast.analysis.population.spec import write_spec
    from wardcast.analysis.population.stays import subjects_from_cohort
    from wardcast.analysis.population.study import run_study, sample_of
    from wardcast.analysis.report import write_report
    from wardcast.monitors.potassium.settings import PotassiumSettings
    from wardcast.monitors.potassium.values import read_model

    check_outputs([report, predictions, etas, spec_out, model_out], [data, spec_file])
    if evaluate and model_out:
        raise InputError("--model-out needs estimates. Leave out --evaluate.")
    with _steps() as step:
        spec, source = _read(data, model, spec_file, model_out, step)
        base = read_model(PotassiumSettings().model_file) if model_out and not spec.monitor else None
        if isinstance(source, Cohort):
            advance = step("Choosing the stays")
            source = subjects_from_cohort(source, spec.registered, untreated_too=all_stays, on_progress=advance)
        study = run_study(
            spec,
            sample_of(source, patients, seed),
            replicates=replicates,
            max_iterations=0 if evaluate else 100,
            profile=profile,
            workers=workers or os.cpu_count() or 1,
            seed=seed,
            step=step,
        )
    sections = study_sections(study) + (
        [model_file_section(choose_variances(study.fit, base, cap=cap))] if base else []
    )
    if as_json:
        typer.echo(json.dumps(results.as_json(study), allow_nan=False))
    else:
        print_blocks(block for section in sections for block in section.blocks)
    _write(report, lambda path: write_report(path, f"Population model of {data.name}", sections))
    _write(predictions, lambda path: results.write_predictions(study, path))
    _write(etas, lambda path: results.write_individuals(study, path))
    _write(spec_out, lambda path: write_spec(study.spec, path))
    _write(model_out, lambda path: _write_model_file(study, cap, path))
    if study.fit.ending not in (None, "converged"):
        raise typer.Exit(1)


@commands.command()
def workflow(
    data: DataFile,
    report: Annotated[Path, typer.Option("--report", "--out", help="The HTML report.")] = Path("workflow.html"),
    model: ModelName = None,
    spec_file: SpecFile = None,
    replicates: Replicates = 20,
    patients: Patients = 60,
    model_out: ModelOut = None,
    cap: Cap = True,
    workers: Workers = None,
    seed: Seed = 0,
) -> None:
    """Run the paper's whole workflow into one report: sensitivity, estimation, diagnostics, forecasts, robustness."""
    from wardcast.analysis.report import write_report
    from wardcast.analysis.workflow import run_workflow

    check_outputs([report, model_out], [data, spec_file])
    with _steps() as step:
        spec, source = _read(data, model, spec_file, model_out, step)
        sections, study = run_workflow(
            source,
            spec,
            patients=patients,
            replicates=replicates,
            cap=cap,
            workers=workers or os.cpu_count() or 1,
            seed=seed,
            step=step,
        )
    summary = "The steps of Meid et al. (Pharmaceuticals 2024;17:1041) for making a model fit for routine records."
    title = f"The {spec.registered.name} model on {data.name}"
    _write(report, lambda path: write_report(path, title, sections, summary))
    _write(model_out, lambda path: _write_model_file(study, cap, path))


def _read(
    data: Path, model: str | None, spec_file: Path | None, model_out: Path | None, step: "Step"
) -> tuple["Spec", "Cohort | Data"]:
    from wardcast.analysis.population.nonmem import Data
    from wardcast.analysis.population.spec import read_spec
    from wardcast.analysis.population.study import default_spec, read_source
    from wardcast.settings import Settings

    spec = read_spec(spec_file) if spec_file else default_spec(model or "potassium")
    name = spec.registered.name
    if model and model.casefold() != name:
        raise InputError(f"{spec_file} is for the {name} model. Leave out --model.")
    if model_out and name != "potassium" and not spec.monitor:
        raise InputError(
            "--model-out needs the potassium model, or a specification with a [monitor] section, as `wardcast models "
            "vancomycin` shows. Keep other estimates with --spec-out."
        )
    source = read_source(data, spec, Settings().timezone, step)
    if isinstance(source, Data) and not spec_file:
        if not model:
            raise InputError(
                "Say which model these data are for, with --model or --spec. `wardcast models` lists them."
            )
        spec = default_spec(name, source.subjects)
    return spec, source


@contextmanager
def _steps() -> Iterator["Step"]:
    """Name each step on standard error as it begins, with a bar if that is a terminal."""
    with ExitStack() as bar:

        def step(title: str) -> Callable[[float], None]:
            bar.close()
            typer.echo(f"{title} ...", err=True)
            return bar.enter_context(progress_bar(""))

        yield step


def _write(path: Path | None, write: Callable[[Path], None]) -> None:
    if path:
        write(path)
        typer.echo(f"Wrote {path}.", err=True)


def _write_model_file(study: "PopulationStudy | None", cap: bool, path: Path) -> None:
    from wardcast.analysis.population.export import monitor_file, potassium_model_file
    from wardcast.analysis.population.spec import write_spec
    from wardcast.monitors.potassium.settings import PotassiumSettings
    from wardcast.monitors.potassium.values import read_model
    from wardcast.monitors.registry import monitor_from_file

    if study is None:
        raise InputError("No model file was written, because fewer than two patients suit the model.")
    if study.spec.monitor:
        write_spec(monitor_file(study), path)
        monitor_from_file(path)  # names now whatever would stop the service's start
        return
    potassium_model_file(study.fit, read_model(PotassiumSettings().model_file), cap=cap).write(path)
