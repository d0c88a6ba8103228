"""The statistical model: typical values, covariate effects, variability and residual error."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, FiniteFloat, model_validator

from wardcast.inference.residual import Array, safe_log

Kind = Literal["typical", "effect", "variance", "correlation"]


class SettingError(ValueError):
    """A fault that a model's own checks find, with the keys that lead to it, so that a file's line can be named."""

    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.path = path


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Value(_Strict):
    """A number to estimate, from `value` and within its bounds, unless it is `fixed`. A bare number stands for one."""

    value: FiniteFloat
    lower: float = -math.inf
    upper: float = math.inf
    fixed: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, given: Any) -> Any:
        return given if isinstance(given, dict | cls) else {"value": given}

    @model_validator(mode="after")
    def _within_bounds(self) -> Self:
        if not self.lower <= self.value <= self.upper or self.lower == self.upper:
            raise ValueError(f"{self.value:g} must lie between a lower and a higher bound")
        return self


class Parameter(_Strict):
    """With r the sum of a patient's eta and an occasion's kappa: typical exp(r), typical (1 + r), or typical + r."""

    typical: Value
    between_patients: Value | None = None  # the variance of eta
    between_occasions: Value | None = None  # the variance of kappa
    variability: Literal["exponential", "proportional", "additive"] = "exponential"


class Effect(_Strict):
    """How a covariate z changes a typical value, with coefficient b and reference z0.

    The value is multiplied by 1 + b (z - z0) if linear, exp(b (z - z0)) if exponential, or (z / z0)^b if a power.
    An additive effect adds b (z - z0).

    With `below` or `equals`, z is 1 where that holds and 0 elsewhere, and z0 is 0. Otherwise z0 defaults to the median.
    """

    parameter: str
    covariate: str
    form: Literal["linear", "exponential", "power", "additive"] = "linear"
    coefficient: Value = Value(value=0.0)
    reference: FiniteFloat | None = None
    below: FiniteFloat | None = None
    equals: FiniteFloat | None = None

    @model_validator(mode="after")
    def _one_meaning(self) -> Self:
        if sum(each is not None for each in (self.reference, self.below, self.equals)) > 1:
            raise ValueError("give only one of reference, below and equals")
        if self.form == "power" and (self.is_switch or (self.reference is not None and self.reference <= 0)):
            raise ValueError("a power effect needs a positive reference, and cannot have below or equals")
        return self

    @property
    def is_switch(self) -> bool:
        return self.below is not None or self.equals is not None

    @property
    def name(self) -> str:
        below = "" if self.below is None else f"<{self.below:g}"
        says_it = self.equals == 1 and "=" in self.covariate  # as in sex=male
        equals = "" if self.equals is None or says_it else f"={self.equals:g}"
        return f"{self.parameter}~{self.covariate}{below}{equals}"


class Correlation(_Strict):
    """Of two parameters' etas."""

    between: tuple[str, str]
    coefficient: Value = Value(value=0.0)

    @property
    def name(self) -> str:
        return "correlation({},{})".format(*self.between)


class Residual(_Strict):
    """Variances of the residual error. With the first two, the error is combined. `log` is additive on ln(result)."""

    additive: Value | None = None
    proportional: Value | None = None
    log: Value | None = None

    def variance_at(self, predicted: Array) -> Array:
        """On the error's own scale."""
        additive, proportional, log = (each.value if each else 0.0 for _, each in self)
        return additive + log + proportional * predicted**2

    def on_its_scale(self, levels: Array) -> Array:
        return safe_log(levels) if self.log else levels

    def weighted(self, observed: Array, predicted: Array) -> Array:
        """Residuals, in SDs."""
        return (self.on_its_scale(observed) - self.on_its_scale(predicted)) / self.variance_at(predicted) ** 0.5


class ModelQuantity(NamedTuple):
    kind: Kind
    start: Value
    path: tuple[str | int, ...]  # where the model holds it


class PopulationModel(_Strict):
    parameters: dict[str, Parameter]
    error: Residual
    effects: tuple[Effect, ...] = ()
    correlations: tuple[Correlation, ...] = ()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = [effect.name for effect in self.effects]
        for index, effect in enumerate(self.effects):
            if effect.parameter not in self.parameters:
                fault = f"the effect {effect.name} needs one of the parameters {', '.join(self.parameters)}"
                raise SettingError(fault, "effects", index, "parameter")
            if names.count(effect.name) > 1:
                raise SettingError(f"the effect {effect.name} is there twice", "effects", index)
        pairs = [set(pair.between) for pair in self.correlations]
        for index, pair in enumerate(self.correlations):
            if len(set(pair.between) & set(self.varying)) != 2 or pairs.count(set(pair.between)) > 1:
                fault = f"{pair.name} must be given once, for two parameters that vary between patients"
                raise SettingError(fault, "correlations", index)
            if abs(pair.coefficient.value) >= 1:
                raise SettingError(f"{pair.name} must lie between -1 and 1", "correlations", index)
        for name, quantity in self.quantities.items():
            if quantity.kind == "variance" and quantity.start.value < 0:
                raise SettingError(f"the variance {name} cannot be negative", *quantity.path)
        if not any(each and each.value for _, each in self.error):
            raise SettingError("the error needs an additive, a proportional or a log variance above zero", "error")
        if self.error.log and (self.error.additive or self.error.proportional):
            raise SettingError("a log-scale error cannot be combined with another", "error", "log")
        return self

    @property
    def varying(self) -> list[str]:
        """The parameters that have an eta."""
        return [name for name, each in self.parameters.items() if _present(each.between_patients)]

    @property
    def varying_by_occasion(self) -> list[str]:
        return [name for name, each in self.parameters.items() if _present(each.between_occasions)]

    @property
    def quantities(self) -> dict[str, ModelQuantity]:
        """Every number of the model, by a name such as `cl`, `cl~WGT`, `omega2(cl)` or `sigma2(additive)`."""
        found: dict[str, ModelQuantity] = {}

        def add(name: str, kind: Kind, value: Value | None, *path: str | int) -> None:
            if value is not None and (kind != "variance" or _present(value)):
                found[name] = ModelQuantity(kind, value, path)

        for name, each in self.parameters.items():
            add(name, "typical", each.typical, "parameters", name, "typical")
        for index, effect in enumerate(self.effects):
            add(effect.name, "effect", effect.coefficient, "effects", index, "coefficient")
        for name, each in self.parameters.items():
            add(f"omega2({name})", "variance", each.between_patients, "parameters", name, "between_patients")
        for index, pair in enumerate(self.correlations):
            add(pair.name, "correlation", pair.coefficient, "correlations", index, "coefficient")
        for name, each in self.parameters.items():
            add(f"kappa2({name})", "variance", each.between_occasions, "parameters", name, "between_occasions")
        for name in Residual.model_fields:
            add(f"sigma2({name})", "variance", getattr(self.error, name), "error", name)
        return found

    @property
    def values(self) -> dict[str, float]:
        return {name: quantity.start.value for name, quantity in self.quantities.items()}

    def with_values(self, values: Mapping[str, float], *, fixed: bool = False) -> Self:
        """The model with these values in place of its own. With `fixed`, they are not estimated."""
        dumped, quantities = self.model_dump(), self.quantities
        for name, value in values.items():
            node: Any = dumped
            for key in quantities[name].path:
                node = node[key]
            node.update(value=float(value), fixed=fixed or node["fixed"])
        return self.model_validate(dumped)

    def with_effects(self, *effects: Effect) -> Self:
        """The model with these effects in place of its own."""
        return self.model_validate({**dict(self), "effects": effects})


def _present(variance: Value | None) -> bool:
    return variance is not None and not (variance.fixed and variance.value == 0)
