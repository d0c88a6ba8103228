"""The models that the analyses know by name."""

from pathlib import Path

from wardcast.analysis.sensitivity import drug_level, hemoglobin, potassium, tacrolimus
from wardcast.analysis.sensitivity.model import Model, position_of
from wardcast.monitors.drug_level.file import Specification
from wardcast.monitors.drug_level.model import VANCOMYCIN_FILE, DrugModel
from wardcast.monitors.registry import monitor_from_file
from wardcast.monitors.tacrolimus.model import SHIPPED, Kinetics
from wardcast.monitors.toml_file import read_toml
from wardcast.settings import Settings

_MODELS: dict[str, dict[str, Model]] = {}


def register(*models: Model) -> None:
    """A name's first scenario is its default. Registering a scenario again replaces it."""
    for model in models:
        scenarios = _MODELS.setdefault(model.name, {})
        if any(_shape(other) != _shape(model) for other in scenarios.values() if other.scenario != model.scenario):
            raise ValueError(f"The scenarios of {model.name} must share their parameters, outputs and times.")
        scenarios[model.scenario] = model


def _shape(model: Model) -> tuple[object, ...]:
    return [each.name for each in model.parameters], list(model.ranges), list(model.outputs), list(model.times)


def _from_file(path: Path) -> list[Model]:
    monitor_from_file(path)  # refuses what the service would
    return scenarios_from(read_toml(path, Specification))


def scenarios_from(file: Specification) -> list[Model]:
    if file.model == "tacrolimus":
        return tacrolimus.scenarios_of(Kinetics.of(file))
    return [drug_level.scenario_of(DrugModel(file))]


def _with_site_files() -> dict[str, list[Model]]:
    own = {models[0].name: models for models in map(_from_file, Settings().monitor_files)}
    return {name: list(scenarios.values()) for name, scenarios in _MODELS.items()} | own


def model_names() -> list[str]:
    return list(_with_site_files())


def scenarios_of(name: str) -> list[Model]:
    """`name` may also be the path of a model file."""
    known = _with_site_files()
    if name not in known and (name.endswith(".toml") or Path(name).is_file()):
        return _from_file(Path(name))
    position_of(name, list(known), "registered model")
    return known[name]


def find_model(name: str, scenario: str | None = None) -> Model:
    models = scenarios_of(name)
    known = [model.scenario for model in models]
    return models[0 if scenario is None else position_of(scenario, known, f"scenario of the {name} model")]


register(*potassium.SCENARIOS, *tacrolimus.scenarios_of(SHIPPED), *hemoglobin.SCENARIOS, *_from_file(VANCOMYCIN_FILE))
