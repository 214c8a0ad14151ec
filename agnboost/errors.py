"""The error that users see, and the check for optional dependencies."""

from importlib.util import find_spec

EXTRAS = {
    "train": ("torch", "xgboostlss", "optuna", "shap", "sklearn"),
    "mocks": ("bagpipes", "sedpy", "speclite"),
    "cascade": ("sklearn", "catboost", "lightgbm", "optuna"),
    "dask": ("dask", "distributed"),
}


class AGNBoostError(ValueError):
    """Bad input. The message is one line that names the cause and the remedy."""


def require(extra: str) -> None:
    """Refuse, with the line that mends it, unless the packages of `extra` are installed."""
    missing = [name for name in EXTRAS[extra] if find_spec(name) is None]
    if missing:
        raise AGNBoostError(
            f'this needs the "{extra}" extra ({missing[0]} is not installed): '
            f'in the AGNBoost source folder, run pip install ".[{extra}]"'
        )
