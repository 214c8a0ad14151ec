"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of each layer's gradient covariance.

Colours are small differences between strongly correlated inputs. Plain Adam needs several times the steps to find them.
"""

from collections.abc import Iterable

import torch

_MOMENTUM, _MEMORY = 0.93, 0.985
_STEPS_PER_BASIS = 25


def fast_products(like: torch.Tensor) -> torch.autocast:
    """Processors with bfloat16 instructions multiply matrices five times as fast in it. Others would be slower."""
    return torch.autocast("cpu", torch.bfloat16, enabled=like.is_cpu and torch.cpu._is_avx512_bf16_supported())


class _State:
    def __init__(self, weight: torch.Tensor) -> None:
        self.weight, self.mean, self.square = weight, torch.zeros_like(weight), torch.zeros_like(weight)
        sizes = weight.shape if weight.ndim == 2 else ()
        self.covariances = [weight.new_zeros(size, size) for size in sizes]
        self.bases = [torch.eye(size, device=weight.device) for size in sizes]

    def rotate(self, x: torch.Tensor) -> torch.Tensor:
        with fast_products(x):
            return (self.bases[0].T @ x @ self.bases[1]).float() if self.bases else x

    def unrotate(self, x: torch.Tensor) -> torch.Tensor:
        with fast_products(x):
            return (self.bases[0] @ x @ self.bases[1].T).float() if self.bases else x

    def refresh_bases(self) -> None:
        """The running mean turns with the basis; the running square is carried by the squared rotation."""
        new = [
            torch.linalg.eigh(each / (each.trace() + 1e-30) + 1e-7 * torch.eye(len(each), device=each.device))[1]
            for each in self.covariances
        ]
        left, right = (old.T @ basis for old, basis in zip(self.bases, new, strict=True))
        self.mean, self.square = left.T @ self.mean @ right, left.square().T @ self.square @ right.square()
        self.bases = new


class Soap:
    def __init__(self, weights: Iterable[torch.Tensor]) -> None:
        self.states, self.steps = [_State(weight) for weight in weights], 0

    @torch.no_grad()
    def step(self, rate: float, decay: float) -> None:
        """Move each weight by its gradient, and clear that."""
        self.steps += 1
        unbiased = (1 - _MEMORY**self.steps) ** 0.5 / (1 - _MOMENTUM**self.steps)
        for state in self.states:
            gradient, state.weight.grad = state.weight.grad, None
            if state.bases and (self.steps % 2 or self.steps < _STEPS_PER_BASIS):
                state.covariances[0].addmm_(gradient, gradient.T, beta=_MEMORY**2)
                state.covariances[1].addmm_(gradient.T, gradient, beta=_MEMORY**2)
            if state.bases and self.steps % _STEPS_PER_BASIS == 1:
                state.refresh_bases()
            rotated = state.rotate(gradient)
            state.mean.lerp_(rotated, 1 - _MOMENTUM)
            state.square.lerp_(rotated.square(), 1 - _MEMORY)
            move = state.unrotate(state.mean / (state.square.sqrt() + 1e-9))
            state.weight.mul_(1 - rate * decay).sub_(move, alpha=rate * unbiased)
