"""`train`: from mocks or a labelled catalogue to a tested model."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from agnboost import __version__
from agnboost.analysis.evaluate import Evaluation, score
from agnboost.errors import AGNBoostError, require
from agnboost.model.model import Model
from agnboost.targets import Target
from agnboost.training.examples import TrainingSet
from agnboost.training.sources import read_sources
from cigale_mocks import stratified_split

if TYPE_CHECKING:
    from agnboost.training.pooled import FitTrees

RECIPES = ("default", "paper")
EXAMPLES, MOST_EPOCHS = 6_000_000, 200
# A longer run than this many examples can fill a wider network.
LONG_RUN, WIDTHS = 30_000_000, (256, 320)
POOLED_ROUNDS = 100
TEST_ROWS = 20_000

log = logging.getLogger("agnboost")


def train(
    mocks: Any,
    *,
    recipe: str = "default",
    bands: Sequence[str] | None = None,
    targets: Sequence[str | Target] | None = None,
    depths: Mapping[str, float] | None = None,
    keep_grid: bool = False,
    examples: int | None = None,
    rounds: int | None = None,
    tune: float | None = None,
    storage: str | None = None,
    device: str = "cpu",
    seed: int = 0,
    progress: bool = True,
    **options: Any,
) -> Model:
    """Train on the output of `simulate`, a CIGALE `savefluxes` run, or a labelled catalogue.

    - `recipe`: "default" is a network and trees, trained on noise and gaps. "paper" is trees on the fluxes as given.
    - `targets`: names, `NAME=COLUMN`, or `COLUMN[:Distribution]`. By default, each built-in target that the table has.
    - `depths`: typical 5 sigma AB depths by band, about which the mocks' noise varies.
    - `keep_grid`: take a CIGALE grid as it is, without giving it the sky's masses, redshifts and share of AGN.
    - `examples`: how many the network sees. `rounds`: the most that the trees get.
    - `tune`: seconds of Optuna tuning for each target's trees; `storage` keeps and shares its trials.
    - `options`: those of `read_catalog`, for a labelled catalogue.

    A fifth of the sources is kept back. Their scores are logged, and stored in `model.provenance["test"]`.
    """
    require("train")
    from agnboost.training.network import check_device

    if recipe not in RECIPES:
        raise AGNBoostError(f"there is no recipe {recipe!r}: choose {' or '.join(RECIPES)}")
    for name, value in (("examples", examples), ("rounds", rounds), ("tune", tune)):
        if value is not None and not value > 0:
            raise AGNBoostError(f"{name} must be above 0, not {value}")
    if storage is not None and tune is None:
        raise AGNBoostError("a storage keeps the trials of tuning: give --tune too")
    check_device(device)
    sources = read_sources(
        mocks,
        bands=bands,
        targets=targets,
        depths=depths,
        keep_grid=keep_grid or recipe == "paper",
        seed=seed,
        options=options,
    )
    strata = [np.nan_to_num(values, nan=-99) for values in list(sources.data.labels.values())[:2]]
    taught, held, test = stratified_split(sources.identity, by=strata, seed=seed)
    # Unless others are asked for, only the paper's two targets get trees, which cost time in every prediction.
    chosen = [each for each in sources.targets.values() if targets or each.name in ("z", "fracagn")]
    chosen = chosen or list(sources.targets.values())
    running: dict[str, Any] = {"device": device, "seed": seed, "progress": progress}
    if recipe == "paper":
        from agnboost.training import paper

        fit = _tree_fitter(rounds or paper.ROUNDS, tune, storage, running | {"params": paper.settings(len(taught))})
        model = paper.paper_model(sources.data, chosen, taught, held, fit=fit, seed=seed)
        made: dict[str, Any] = {}
    else:
        from agnboost.training.network import fit_network
        from agnboost.training.pooled import pooled_model

        examples = examples or min(EXAMPLES, MOST_EPOCHS * len(taught))
        splits = sources.data[taught], sources.data[held]
        network, history = fit_network(
            sources.targets, *splits, examples=examples, width=WIDTHS[examples > LONG_RUN], **running
        )
        fit = _tree_fitter(rounds or (None if tune else POOLED_ROUNDS), tune, storage, running)
        model, made = pooled_model(network, chosen, *splits, fit=fit, seed=seed), {"network_history": history}

    report = held_out_scores(model, sources.data[test], seed)
    log.info(f"On sources kept back from training{_observed_how(model, sources.data)}:\n{report}")
    scores = {name: {key: each.value for key, each in report[name].metrics.items()} for name in report.targets}
    made |= {"version": __version__, "trained_on": sources.origin, "seed": seed, "tuned": bool(tune), "test": scores}
    return replace(model, provenance=made)


def _tree_fitter(rounds: int | None, tune: float | None, storage: str | None, running: dict[str, Any]) -> "FitTrees":
    from agnboost.training.boosting import fit_trees

    running = running | ({"rounds": rounds} if rounds else {})
    if tune is None:
        return partial(fit_trees, **running)
    from agnboost.training.tuning import tune_trees

    return partial(tune_trees, seconds=tune, storage=storage, **running)


def _observed_how(model: Model, data: TrainingSet) -> str:
    return (
        "" if data.real else ", without noise" if model.network is None else ", with noise of many depths and with gaps"
    )


def held_out_scores(model: Model, test: TrainingSet, seed: int) -> Evaluation:
    """Mocks are observed as in training. A real catalogue's rows are scored as they are."""
    test = test[np.arange(min(len(test), TEST_ROWS))]
    photometry, labels = test.photometry, test.labels
    if model.network is not None and not test.real:
        photometry, _, labels, _ = test.sample(len(test), np.random.default_rng([seed, 2]))
    found = model.distributions(photometry)
    estimates = {name: model.estimate(name, distribution) for name, distribution in found.items()}
    return score(found, estimates, {name: labels[name] for name in found}, draws=50, seed=seed)
