"""A model specification: the TOML file in which a pharmacometrician states what to estimate."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from wardcast.analysis.population.registry import Registered, find_model, of_monitor
from wardcast.errors import InputError
from wardcast.inference.model import PopulationModel, SettingError
from wardcast.inference.simulation import population_predictions
from wardcast.inference.subjects import Steps, Subject
from wardcast.monitors.drug_level.file import Specification
from wardcast.monitors.drug_level.model import DrugModel
from wardcast.monitors.toml_file import fault_in, read_toml

_HALF_LIVES_TRIED = np.geomspace(1e-3, 10, 17)  # as shares of a patient's usual time from first dose to last level


class Spec(Specification):
    """A statistical model, with the structural model that it is for and how to read its data."""

    @property
    def registered(self) -> Registered:
        return of_monitor(DrugModel(self)) if self.monitor and self.model != "tacrolimus" else find_model(self.model)

    def with_model(self, model: PopulationModel) -> "Spec":
        return self.model_copy(update=dict(model))

    def with_occasions(self, subjects: Sequence[Subject]) -> list[Subject]:
        """The patients, each with the occasions that this specification gives them."""
        if not self.varying_by_occasion:
            return list(subjects)
        if isinstance(self.occasions, str):
            column = self.occasions.casefold()
            if not any(column in subject.covariates for subject in subjects):
                raise InputError(
                    f"Variability between occasions needs the column {self.occasions.upper()}. "
                    "Or give their length in the specification, as in occasions = 48."
                )
            return [replace(subject, occasions=subject.covariates.get(column)) for subject in subjects]
        return [replace(subject, occasions=_by_clock(subject, self.occasions)) for subject in subjects]


def _by_clock(subject: Subject, length: float) -> Steps:
    """Occasions count from time zero. One without a result is joined to the one before."""
    numbers = np.unique(subject.times // length)
    return Steps((numbers * length).tolist(), numbers.tolist())


def read_spec(path: Path) -> Spec:
    spec = read_toml(path, Spec)
    try:
        return spec.holding(dict(spec.registered.implied))
    except SettingError as error:
        raise fault_in(path, error) from None


def write_spec(spec: Spec, path: Path) -> None:
    """Write a file that `read_spec` reads back as the same specification."""

    def text(value: Any) -> str:
        if not isinstance(value, dict):
            return json.dumps(value, ensure_ascii=False)
        if list(value) == ["value"]:
            return text(value["value"])
        return "{ " + ", ".join(f"{key} = {text(each)}" for key, each in value.items()) + " }"

    def table(heading: str, entries: dict[str, Any]) -> str:
        return heading + "".join(f"{key} = {text(value)}\n" for key, value in entries.items())

    plain = spec.model_dump(exclude_defaults=True)
    tables = [table(f"[parameters.{name}]\n", entries) for name, entries in plain.pop("parameters").items()]
    tables.append(table("[error]\n", plain.pop("error")))
    for group in ("effects", "correlations", "candidates"):
        tables += [table(f"[[{group}]]\n", entries) for entries in plain.pop(group, ())]
    if spec.monitor:
        about = plain.pop("monitor")
        parts = {name: about.pop(name) for name in list(about) if isinstance(about[name], dict)}
        tables += [table("[monitor]\n", about), *(table(f"[monitor.{name}]\n", each) for name, each in parts.items())]
    path.write_text("\n".join([table("", plain), *tables]), encoding="utf-8")


def with_guessed_starts(spec: Spec, subjects: Sequence[Subject]) -> Spec:
    """Rough starts for a compartmental model: the half-life and volume that best fit the pooled log levels."""
    observed = np.concatenate([subject.observed for subject in subjects])
    span = float(
        np.median([each.times[-1] - min(each.times[0], *(d.time for d in each.doses), np.inf) for each in subjects])
    )
    guesses = []
    for share in _HALF_LIVES_TRIED:
        rate = np.log(2) / (share * (span or 1.0))
        start = {"cl": rate, "v": 1.0} | ({"ka": 10 * rate} if "ka" in spec.parameters else {})
        start |= {"q": 2 * rate, "v2": 1.0} if "q" in spec.parameters else {}
        predicted = np.concatenate(
            population_predictions(spec.statistical.with_values(start), spec.registered.structure, subjects)
        )
        if (usable := (predicted > 0) & (observed > 0)).any():
            log_volumes = np.log(predicted[usable]) - np.log(observed[usable])
            volume = np.exp(np.median(log_volumes))
            misfit = np.std(log_volumes) + 0.01 * abs(np.log(share))  # on a tie, the half-life nearest the span
            guesses.append(
                (
                    -usable.sum(),
                    misfit,
                    {name: value * (1 if name == "ka" else volume) for name, value in start.items()},
                )
            )
    if not guesses:
        raise InputError("No level above zero follows a dose. Check the columns TIME, AMT and DV.")
    start = min(guesses, key=lambda guess: guess[:2])[2]
    if spec.error.additive:
        start["sigma2(additive)"] = (0.1 * np.median(observed[observed > 0])) ** 2
    return spec.with_model(spec.statistical.with_values(start))
