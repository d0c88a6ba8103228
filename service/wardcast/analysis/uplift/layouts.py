"""Which columns of a file hold a trial."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from wardcast.errors import InputError
from wardcast.ingest.tables.values import quoted


@dataclass(frozen=True)
class Layout:
    """The defaults are the service's trial export. A `*` in a covariate or an action matches any text."""

    order: str = "order"
    arm: str = "arm"
    outcome: str = "outcome"
    covariates: tuple[str, ...] = ("x_*",)
    actions: tuple[str, ...] = ("action_*",)
    probability: str | None = None
    """By default the column `probability` if there is one, and else the share of alerts in training."""
    id: str | None = None
    """Breaks ties in `order`."""
    alerted: str | None = None
    """The value of `arm` that means an alert, where it is not one of the usual words."""
    rise_from: str | None = None
    """If set, the outcome is the rise in percent from this column to `outcome`: 0 for a fall or a blank."""
    higher_is_better: bool = False
    where: tuple[tuple[str, str], ...] = ()
    aged_over_90: str | None = None
    """A column that marks the patients whose `age` was blanked to de-identify them."""
    least_squares: bool = False
    credit: str = ""

    @property
    def required(self) -> list[str]:
        optional = [self.probability, self.id, self.rise_from, self.aged_over_90]
        named = [name for name in self.covariates + self.actions if "*" not in name]
        filters = [column for column, _ in self.where]
        return list(dict.fromkeys([self.order, self.arm, self.outcome, *filter(None, optional), *filters, *named]))

    def resolved(self, columns: Collection[str]) -> "Layout":
        """The layout with its patterns replaced by the columns that they match."""
        covariates, actions = _matching(self.covariates, columns), _matching(self.actions, columns)
        if not covariates:
            raise InputError(f"No column matches {', '.join(self.covariates)}. Name the covariates with --covariate.")
        if late := [name for name in covariates if name in (self.arm, self.outcome, *actions)]:
            raise InputError(f"{quoted(late[0])} was not known before randomisation, so it cannot be a covariate.")
        if self.outcome in (self.arm, self.order):
            raise InputError(f"{quoted(self.outcome)} cannot be both the outcome and the arm or the order.")
        probability = self.probability or ("probability" if "probability" in columns else None)
        return replace(self, covariates=covariates, actions=actions, probability=probability)


def snake_case(name: str) -> str:
    return re.sub(r"[\s.-]+", "_", name.casefold())


def _matching(patterns: tuple[str, ...], columns: Collection[str]) -> tuple[str, ...]:
    matches = (
        column
        for pattern in patterns
        for column in sorted(columns)
        if column == pattern or ("*" in pattern and fnmatchcase(snake_case(column), snake_case(pattern)))
    )
    return tuple(dict.fromkeys(matches))


_ELAIA_LABS = (
    *("baseline_creat", "creat_at_rand", "bun_at_rand", "bicarbonate_at_rand"),
    *("hemoglobin_at_rand", "potassium_at_rand", "sodium_at_rand"),
)
ELAIA_1 = Layout(
    order="time_from_trial_to_rand",
    arm="alert",
    outcome="composite_outcome",
    covariates=("age", "sex", "icu", "admit_medical", *_ELAIA_LABS),
    actions=("ivpost24", "fluid_boluspost24", "uapost24", "uoppost24", "scrpost28", "nsaidpost24", "consult14"),
    id="id",
    aged_over_90="age_over_90",
    least_squares=True,
    credit="Data: Wilson FP et al., BMJ 2021;372:m4786, from Dryad, doi:10.5061/dryad.4f4qrfj95.",
)
ELAIA_2 = Layout(
    order="studytime",
    arm="alert",
    outcome="maxcreat14_post",
    rise_from="creat_at_rand",
    covariates=("age", "sex", "icu_at_rand", "admit_medical", *_ELAIA_LABS),
    actions=("acearb_stopped24", "nsaid_stopped24", "ppi_stopped24", "renalconsult14"),
    id="id",
    where=(("aki_stage_at_rand", "1"),),
    aged_over_90="age_over_90",
    least_squares=True,
    credit="Data: Wilson FP et al., Nat Commun 2023;14:2826, from Dryad, doi:10.5061/dryad.kh189327p.",
)
PUBLISHED = (ELAIA_1, ELAIA_2)
