"""A study's results for other programs: a JSON document, and tables by result and by patient."""

import math
from pathlib import Path
from typing import Any

from wardcast.analysis.population.study import PopulationStudy
from wardcast.ingest.tables.delimited import write_table

_RESULT_COLUMNS = ("ID", "TIME", "DV", "PRED", "IPRED", "IWRES", "CWRES", "NPDE")


def _number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def as_json(study: PopulationStudy) -> dict[str, Any]:
    fit, resampled, shrinkage = study.fit, study.bootstrap, study.fit.shrinkage
    return {
        "model": study.spec.registered.name,
        "patients": len(fit.subjects),
        "results": len(study.diagnostics.times),
        "ofv": fit.ofv,
        "ending": fit.ending or "evaluated",
        "covariance_method": fit.covariance_method,
        "estimates": {
            name: {
                "value": each.value,
                "standard_error": _number(each.standard_error),
                "lower": _number(each.lower),
                "upper": _number(each.upper),
                "profiled": each.profiled,
                "fixed": each.fixed,
                "at_bound": each.at_bound,
                "shrinkage": shrinkage.get(name),
                "bootstrap": resampled.interval(name) if resampled and not each.fixed else None,
            }
            for name, each in fit.estimates.items()
        },
        "etas": {
            subject.id: dict(zip(fit.model.varying, person.eta.tolist(), strict=True))
            for subject, person in zip(fit.subjects, fit.individuals, strict=True)
        },
        "selection": [
            trial._asdict() | {"effect": trial.effect.name, "form": trial.effect.form} for trial in study.trials
        ],
        "notes": [*study.notes, *study.doubts],
    }


def write_predictions(study: PopulationStudy, path: Path) -> None:
    each = study.diagnostics
    columns = (each.times.round(5), each.observed, each.pred, each.ipred, each.iwres, each.cwres, each.npde)
    rows = ([name, *map(_number, values)] for name, *values in zip(each.ids, *columns, strict=True))
    write_table(path, _RESULT_COLUMNS, rows)


def write_individuals(study: PopulationStudy, path: Path) -> None:
    fit = study.fit
    header = ["ID", *(f"{what}_{name}" for what in ("eta", "var") for name in fit.model.varying), "ofv"]
    rows = (
        [subject.id, *person.eta.tolist(), *person.covariance.diagonal().tolist(), person.ofv]
        for subject, person in zip(fit.subjects, fit.individuals, strict=True)
    )
    write_table(path, header, rows)
