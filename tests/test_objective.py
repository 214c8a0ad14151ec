"""The closed forms against torch's distributions and autograd."""

import numpy as np
import pytest
import torch
import xgboost
from scipy.special import polygamma

from agnboost.model.trees import LINK_FLOOR, MARGIN_LIMIT, beta_shapes
from agnboost.training.objective import Guards, make_objective, trigamma

GUARDS = Guards(fade=1, tempering=0.5, held_out=0.15, spread_pace=14, eta=0.3, min_child_weight=5)
ROWS = 500


def case(family):
    """Margins, and labels that are unrelated to them."""
    rng = np.random.default_rng(0)
    margins = np.column_stack([rng.uniform(-4, 4, ROWS), rng.uniform(-1, 9, ROWS), rng.uniform(-5, 5, ROWS)])
    labels = rng.uniform(0.001, 0.999, ROWS)
    return (margins, labels * (rng.random(ROWS) < 0.7)) if family == "ZABeta" else (margins[:, :2], labels)


def autograd(family, margins, labels):
    """Each row's loss and its gradient, from torch alone."""
    m, y = torch.tensor(margins, requires_grad=True), torch.tensor(labels)
    mean, spread = torch.sigmoid(m[:, 0]), torch.exp(m[:, 1]) + LINK_FLOOR
    if family == "Gaussian":
        loss = -torch.distributions.Normal(m[:, 0], spread).log_prob(y)
    else:
        loss = -torch.distributions.Beta(mean * spread, (1 - mean) * spread).log_prob(torch.where(y > 0, y, 0.5))
    if family == "ZABeta":
        loss = loss * (y > 0) - torch.distributions.Bernoulli(logits=m[:, 2]).log_prob((y == 0).double())
    loss.sum().backward()
    return loss.detach().numpy(), m.grad.numpy()


@pytest.mark.parametrize("family", ["Beta", "ZABeta", "Gaussian"])
def test_losses_match_torch(family):
    margins, labels = case(family)
    expected = autograd(family, margins, labels)[0]
    assert make_objective(family, GUARDS).losses(margins, labels) == pytest.approx(expected, rel=1e-7, abs=1e-7)


@pytest.mark.parametrize("family", ["Beta", "Gaussian"])
def test_gradients_match_autograd(family):
    margins, labels = case(family)
    gradient = make_objective(family, GUARDS).derivatives(margins, labels)[0]
    assert gradient == pytest.approx(autograd(family, margins, labels)[1].T, rel=1e-5, abs=1e-7)


def test_zabeta_s_gradients_match_autograd():
    margins, labels = case("ZABeta")
    objective, expected, above = make_objective("ZABeta", GUARDS), autograd("ZABeta", margins, labels)[1], labels > 0
    beta = objective.rest.derivatives(margins[above, :2], labels[above])[0]
    assert beta == pytest.approx(expected[above, :2].T, rel=1e-5, abs=1e-7)
    gradient, hessian = objective.steps(margins, labels)
    assert not gradient[~above, :2].any()
    # The gate's gradient and Hessian share one weight, which cancels in a step.
    gate = torch.sigmoid(torch.tensor(margins[:, 2])).numpy()
    assert gradient[:, 2] / hessian[:, 2] == pytest.approx(expected[:, 2] / (gate * (1 - gate)))


@pytest.mark.parametrize("family", ["Beta", "ZABeta", "Gaussian"])
def test_the_library_s_own_loss_agrees_above_zero(family):
    margins, labels = case(family)
    margins, labels, objective = margins[labels > 0], labels[labels > 0], make_objective(family, GUARDS)
    _, loss = objective.get_params_loss(margins, torch.tensor(labels[:, None]), [0.0] * margins.shape[1])
    assert objective.losses(margins, labels).sum() == pytest.approx(loss.item(), rel=1e-5)


@pytest.mark.parametrize("margin", [(0, 1), (-2, 4), (3, 8)])
def test_the_beta_s_hessian_is_the_variance_of_its_gradient(margin):
    margins = np.tile(np.array(margin, dtype=float), (40_000, 1))
    labels = np.random.default_rng(0).beta(*beta_shapes(margins))
    gradient, fisher = make_objective("Beta", GUARDS).derivatives(margins, labels)
    assert fisher[:, 0] == pytest.approx(gradient.var(axis=1), rel=0.06)


def test_trigamma_matches_scipy():
    x = np.geomspace(1e-6, 1e7, 300)
    assert trigamma(x) == pytest.approx(polygamma(1, x), rel=1e-4)


@pytest.mark.parametrize("family", ["Beta", "ZABeta", "Gaussian"])
def test_steps_stay_finite_at_the_ends_of_every_range(family):
    ends = [-3 * MARGIN_LIMIT, -MARGIN_LIMIT, 0, MARGIN_LIMIT, 3 * MARGIN_LIMIT]
    labels = [1e-30, 0.5, 1 - 1e-7] + [0] * (family == "ZABeta")
    objective = make_objective(family, GUARDS)
    grid = np.stack(np.meshgrid(labels, *[ends] * objective.n_dist_param), axis=-1).reshape(
        -1, 1 + len(objective.fades)
    )
    gradient, hessian = objective.steps(grid[:, 1:], grid[:, 0])
    assert np.isfinite(np.float32([gradient, hessian])).all()
    assert (hessian >= 0).all()


def test_the_centre_and_the_spread_learn_from_different_rows():
    _, hessian = make_objective("Beta", GUARDS).steps(*case("Beta"))
    centre, spread = (hessian > 0).T
    assert (centre != spread).all()
    assert spread.mean() == pytest.approx(GUARDS.held_out, abs=0.01)


def test_a_row_that_breaks_down_spoils_the_metric():
    margins, labels = case("Beta")
    margins[0] = np.nan
    assert make_objective("Beta", GUARDS).metric_fn(margins, xgboost.DMatrix(margins, labels))[1] > 1e20
