"""Training the network with PyTorch, on examples that are observed afresh for every step."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, log_softmax, softplus
from tqdm import tqdm

from agnboost.errors import AGNBoostError
from agnboost.model.encoding import encode
from agnboost.model.network import Head, Network, layer_shapes
from agnboost.parallel import cores
from agnboost.photometry import Array
from agnboost.targets import Target
from agnboost.training.examples import Examples, TrainingSet
from agnboost.training.optimiser import Soap, fast_products

BATCH_ROWS, BLOCKS = 2048, 3
LEARNING_RATE, WEIGHT_DECAY = 3e-3, 0.02
KNOWN_REDSHIFT_SHARE = 0.12
# Components, and weight in the loss. The weights share out the network's capacity, and bias no target.
_HEADS = {"z": (5, 1.0), "fracagn": (3, 1.0), "logmass": (2, 0.1), "logsfr": (2, 0.1), "loglagn": (2, 0.15)}
_OTHER_HEAD = (3, 0.5)
_RESTORING_WEIGHT, _ODD_WEIGHT = 1.0, 0.5
# Fluxes are restored down to this share of the typical noise, and of the source's typical flux.
_FAINTEST = (0.03, 0.003)


class Batch(NamedTuple):
    inputs: torch.Tensor
    shift: torch.Tensor
    labels: dict[str, torch.Tensor]  # standardised
    odd: torch.Tensor


def _logistic_loss(value: torch.Tensor, location: torch.Tensor, log_scale: torch.Tensor) -> torch.Tensor:
    x = (value - location) * torch.exp(-log_scale)
    return log_scale + x + 2 * softplus(-x)


def head_loss(head: Head, outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Each row's negative log likelihood of its standardised label; 0 where it has none."""
    logits, location, log_scale, zero = head.split(outputs)
    finite = labels.isfinite()
    terms = log_softmax(logits, 1) - _logistic_loss(torch.where(finite, labels, 0)[:, None], location, log_scale)
    loss = -terms.logsumexp(1) * finite
    if head.target.zero_inflated:
        loss = loss + softplus(torch.where(finite, zero[:, 0], -zero[:, 0])) * ~labels.isnan()
    return loss


def _loss(network: Network, batch: Batch) -> torch.Tensor:
    outputs = network.forward(batch.inputs, torch, fast_products(batch.inputs))
    known = batch.shift.isfinite()
    restoring = _logistic_loss(torch.where(known, batch.shift, 0), outputs.shift, outputs.log_scale) * known
    loss = _RESTORING_WEIGHT * restoring.mean() + _ODD_WEIGHT * binary_cross_entropy_with_logits(outputs.odd, batch.odd)
    for head in network.heads:
        name = head.target.name
        loss = loss + _HEADS.get(name, _OTHER_HEAD)[1] * head_loss(head, outputs.heads[name], batch.labels[name]).mean()
    return loss


def _batch(
    examples: Examples, source: TrainingSet, heads: Sequence[Head], rng: np.random.Generator, device: str
) -> Batch:
    """Some rows are told their redshift, and are not scored on it."""
    labels, known_z = dict(examples.labels), None
    if "z" in labels:
        told = rng.random(len(examples.odd)) < KNOWN_REDSHIFT_SHARE
        known_z, labels["z"] = np.where(told, labels["z"], np.nan), np.where(told, np.nan, labels["z"])
    encoded = encode(examples.photometry, source.observer.pivots, known_z)
    of_noise, of_source = _FAINTEST
    middle = np.nan_to_num(examples.flux[:, len(source.observer.bands) // 2, None], nan=np.inf)
    faintest = np.minimum(of_noise * source.observer.depths, of_source * middle) + 1e-15
    shift = np.log(examples.flux + faintest.astype(np.float32)) - encoded.outline

    def tensor(values: Array) -> torch.Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=device)

    standardised = {head.target.name: tensor(head.standardise(labels[head.target.name])) for head in heads}
    return Batch(tensor(encoded.inputs), tensor(shift), standardised, tensor(examples.odd))


def _head(target: Target, labels: Array) -> Head:
    line = Head(target, 1, 0.0, 1.0).standardise(labels)
    line = line[np.isfinite(line)]
    return Head(target, _HEADS.get(target.name, _OTHER_HEAD)[0], float(line.mean()), float(line.std()) or 1.0)


def _initial(heads: tuple[Head, ...], bands: int, width: int, rng: np.random.Generator) -> Network:
    shapes, weights = layer_shapes(heads, bands, width, BLOCKS), {}
    for index, (inputs, outputs) in enumerate(shapes):
        gain = 0.05 if index == len(shapes) - 1 else 0.4 if index and index % 2 == 0 else 1.0
        weights[f"w{index}"] = rng.normal(0, gain / np.sqrt(inputs), (inputs, outputs)).astype(np.float32)
        weights[f"b{index}"] = np.zeros(outputs, dtype=np.float32)
    # Components start apart, or they would learn the same thing.
    start = 2 * bands + 1
    for head in heads:
        weights[f"b{len(shapes) - 1}"][start + head.components :][: head.components] = np.linspace(
            -1, 1, head.components
        )
        start += head.size
    return Network(heads, bands, weights)


def as_tensors(network: Network, device: str = "cpu") -> Network:
    """A copy that torch can train."""
    torch.set_num_threads(cores())
    weights = {
        name: torch.tensor(values, device=device, requires_grad=True) for name, values in network.weights.items()
    }
    return replace(network, weights=weights)


def as_arrays(network: Network) -> Network:
    return replace(
        network, weights={name: each.detach().cpu().numpy().copy() for name, each in network.weights.items()}
    )


def check_device(device: str) -> None:
    if device != "cpu" and not (device.partition(":")[0] == "cuda" and torch.cuda.is_available()):
        raise AGNBoostError(f"the device {device!r} is not available: choose cpu, or cuda on a machine with a GPU")


def fit_network(
    targets: Mapping[str, Target],
    train: TrainingSet,
    valid: TrainingSet,
    *,
    examples: int,
    width: int,
    device: str = "cpu",
    seed: int = 0,
    progress: bool = True,
) -> tuple[Network, dict[str, list[float]]]:
    """The network at its best on `valid`, and its losses."""
    rng = np.random.default_rng(seed)
    heads = tuple(_head(target, train.labels[name]) for name, target in targets.items())
    network = as_tensors(_initial(heads, len(train.observer.bands), width, rng), device)
    optimiser = Soap(network.weights.values())
    check = _batch(valid.sample(min(4 * len(valid), 16_000), rng, contaminated=True), valid, heads, rng, device)

    rows = int(np.clip(examples // 1500, 128, BATCH_ROWS))
    steps = max(examples // rows, 1)
    history: dict[str, list[float]] = {"examples": [], "train": [], "valid": []}
    best, recent = as_arrays(network), []
    with tqdm(
        total=steps * rows, desc="network", unit=" examples", unit_scale=True, mininterval=1, disable=not progress
    ) as bar:
        for step in range(1, steps + 1):
            drawn = train.observed(rng.integers(len(train), size=rows), rng, contaminated=True)
            loss = _loss(network, _batch(drawn, train, heads, rng, device))
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.weights.values(), 3.0)
            rate = min(step / min(60, steps / 5), 1, 0.01 + (1 - step / steps) / 0.7)
            optimiser.step(LEARNING_RATE * rate, WEIGHT_DECAY)
            recent.append(loss.item())
            bar.update(rows)
            if (steps - step) % max(steps // 25, 1) == 0:
                with torch.no_grad():
                    validation = _loss(network, check).item()
                if validation < min(history["valid"], default=np.inf):
                    best = as_arrays(network)
                for name, value in zip(history, (step * rows, np.mean(recent), validation), strict=True):
                    history[name].append(round(float(value), 4))
                recent.clear()
                bar.set_postfix(loss=f"{validation:.3f}", refresh=False)
    return best, history
