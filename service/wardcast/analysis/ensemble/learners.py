"""The paper's nine learners, with grids sized for a few hundred to a few thousand troughs."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn.ensemble import AdaBoostRegressor, GradientBoostingRegressor, RandomForestRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

Settings = Mapping[str, Any]


class Learner(NamedTuple):
    title: str
    build: Callable[..., Any]
    grid: Mapping[str, Sequence[Any]]
    """The first value of each setting is the default before tuning."""
    first_trees: Callable[[Any, Any, int], Any] | None = None
    """For boosting: a model's predictions from its first so many trees, so that one fit tries every `n_estimators`."""

    @property
    def untuned(self) -> Settings:
        return {name: values[0] for name, values in self.grid.items()}


def _adaboost(max_depth: int, **settings: Any) -> Any:
    return AdaBoostRegressor(DecisionTreeRegressor(max_depth=max_depth), n_estimators=50, random_state=0, **settings)


def _staged(model: Any, rows: Any, trees: int) -> Any:
    return next(islice(model.staged_predict(rows), trees - 1, None))


_TREES = {"learning_rate": 0.1, "random_state": 0}
_COUNTS = (60, 30, 120)

LEARNERS = {
    "catboost": Learner(
        "CatBoost",
        partial(CatBoostRegressor, **_TREES, border_count=64, thread_count=1, verbose=False, allow_writing_files=False),
        {"depth": (4, 6), "n_estimators": (100, 50, 180)},
        lambda model, rows, trees: model.predict(rows, ntree_end=trees),
    ),
    "random_forest": Learner(
        "Random forest",
        partial(RandomForestRegressor, n_estimators=80, max_leaf_nodes=256, random_state=0),
        {"min_samples_leaf": (3, 8), "max_features": (0.5, 1.0)},
    ),
    "lightgbm": Learner(
        "LightGBM",
        partial(LGBMRegressor, **_TREES, min_child_samples=10, n_jobs=1, verbose=-1),
        {"num_leaves": (8, 4), "n_estimators": _COUNTS},
        lambda model, rows, trees: model.predict(rows, num_iteration=trees),
    ),
    "gradient_boosting": Learner(
        "Gradient boosting",
        partial(GradientBoostingRegressor, **_TREES, subsample=0.7, min_samples_leaf=5),
        {"max_depth": (3, 2), "n_estimators": _COUNTS},
        _staged,
    ),
    "adaboost": Learner("AdaBoost", _adaboost, {"max_depth": (4, 6), "learning_rate": (0.5, 0.1)}),
    "xgboost": Learner(
        "XGBoost",
        partial(XGBRegressor, **_TREES, subsample=0.7, min_child_weight=5, max_bin=64, n_jobs=1),
        {"max_depth": (3, 2), "n_estimators": _COUNTS},
        lambda model, rows, trees: model.predict(rows, iteration_range=(0, trees)),
    ),
    "svr": Learner("Support vector regression", SVR, {"C": (3.0, 1.0, 10.0), "gamma": ("auto", 0.03)}),
    "mlp": Learner(
        "Multilayer perceptron",
        partial(MLPRegressor, solver="lbfgs", max_iter=150, random_state=0),
        {"hidden_layer_sizes": ((16,), (32,)), "alpha": (10.0, 2.0, 40.0)},
    ),
    "knn": Learner(
        "Nearest neighbours",
        partial(KNeighborsRegressor, algorithm="brute"),
        {"n_neighbors": (10, 5, 15), "weights": ("distance", "uniform")},
    ),
}
