"""An adversarial imputer for tables of numbers, after SGAIN (Neves et al. 2021).

`SGAIN` learns, and needs torch and scikit-learn. What it learns is an `Ensemble`, which imputes with numpy alone.
"""

from typing import TYPE_CHECKING, Any

from sgain.cells import MIN_OBSERVED, MIN_ROWS, Cells, Imputed
from sgain.ensemble import Ensemble

if TYPE_CHECKING:
    from sgain.estimator import SGAIN

__all__ = ["MIN_OBSERVED", "MIN_ROWS", "SGAIN", "Cells", "Ensemble", "Imputed"]


def __getattr__(name: str) -> Any:
    if name != "SGAIN":
        raise AttributeError(f"module 'sgain' has no attribute {name!r}")
    from sgain.estimator import SGAIN

    return SGAIN
