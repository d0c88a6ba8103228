"""An ensemble's model file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from wardcast.errors import InputError
from wardcast.monitors.engine.assessment import ModelInfo
from wardcast.monitors.model_file import ModelFile
from wardcast.monitors.tacrolimus.ensemble.features import DOSE, FEATURES
from wardcast.monitors.tacrolimus.ensemble.formats import from_bytes, to_bytes
from wardcast.monitors.tacrolimus.ensemble.vote import Member, Preparation, Vote

KIND = "tacrolimus ensemble"


class _Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, ser_json_bytes="base64", val_json_bytes="base64")


class StoredFeature(_Stored):
    name: str
    mean: float
    scale: float = Field(gt=0)
    lowest: float
    highest: float


class StoredMember(_Stored):
    learner: str
    weight: float = Field(gt=0, le=1)
    model: bytes


class StoredEnsemble(_Stored):
    features: list[StoredFeature]
    interval_factor: float = Field(ge=1)
    members: list[StoredMember] = Field(min_length=1, max_length=9)
    imputer: bytes
    background: list[list[float]] = Field(min_length=1, max_length=500)


@dataclass(frozen=True)
class Ensemble:
    info: ModelInfo
    vote: Vote
    ranges: dict[str, tuple[float, float]]
    """Of each feature in training, in the vote's order."""
    interval_factor: float
    """The 90% conformal interval runs from the prediction over this to the prediction times it."""


def write_ensemble(
    path: Path, vote: Vote, ranges: dict[str, tuple[float, float]], interval_factor: float, evidence: str
) -> None:
    prepare = vote.prepare
    values = StoredEnsemble(
        features=[
            StoredFeature(name=name, mean=mean, scale=scale, lowest=ranges[name][0], highest=ranges[name][1])
            for name, mean, scale in zip(prepare.features, prepare.means, prepare.scales, strict=True)
        ],
        interval_factor=interval_factor,
        members=[
            StoredMember(learner=m.learner, weight=m.weight, model=to_bytes(m.learner, m.model)) for m in vote.members
        ],
        imputer=to_bytes("imputer", prepare.imputer),
        background=vote.background.tolist(),
    )
    # Nearest neighbours are the training rows themselves, so the file is patient data.
    path.touch(mode=0o600)
    path.chmod(0o600)
    ModelFile[StoredEnsemble](kind=KIND, source=evidence, values=values).write(path)


def read_ensemble(path: Path) -> Ensemble:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Set WARDCAST_TACROLIMUS_ENSEMBLE to one from `wardcast ensemble`.")
    file = ModelFile[StoredEnsemble].read(path, KIND)
    stored = file.values
    try:
        vote = _vote(stored)
    except ModuleNotFoundError:
        raise
    except Exception as error:  # four libraries, each with errors of its own
        cause = (str(error).splitlines() or [type(error).__name__])[0][:300]
        raise InputError(f"{path} cannot be loaded: {cause}. Train it again with `wardcast ensemble`.") from None
    return Ensemble(
        ModelInfo(name="ensemble", version=file.version, evidence=file.source),
        vote,
        {feature.name: (feature.lowest, feature.highest) for feature in stored.features},
        stored.interval_factor,
    )


def _vote(stored: StoredEnsemble) -> Vote:
    names = [feature.name for feature in stored.features]
    if DOSE not in names or len(FEATURES.keys() & names) != len(names):
        raise ValueError("its features are not ones that this version knows")
    if not np.isclose(sum(member.weight for member in stored.members), 1):
        raise ValueError("its weights do not sum to 1")
    means, scales = np.array([(feature.mean, feature.scale) for feature in stored.features]).T
    vote = Vote(
        Preparation(names, means, scales, from_bytes("imputer", stored.imputer, len(names))),
        [Member(m.learner, m.weight, from_bytes(m.learner, m.model, len(names))) for m in stored.members],
        np.array(stored.background),
    )
    if not np.isfinite(vote.explain(means)[1]).all():
        raise ValueError("it gives no prediction for an average patient")
    return vote
