"""What a model predicts: where its labels are in a table, and which distribution describes them."""

from dataclasses import asdict, dataclass, replace
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from agnboost.errors import AGNBoostError
from agnboost.photometry import SENTINELS, Array

if TYPE_CHECKING:
    from astropy.table import Table

# XGBoostLSS's continuous distributions of one variable, by class name, and where each puts its density.
SUPPORTS = {
    "Beta": "unit",
    "Cauchy": "real",
    "Gamma": "positive",
    "Gaussian": "real",
    "Gumbel": "real",
    "Laplace": "real",
    "LogNormal": "positive",
    "Logistic": "real",
    "StudentT": "real",
    "Weibull": "positive",
    "ZABeta": "unit",
    "ZAGamma": "positive",
    "ZALN": "positive",
}
# The distributions with a point mass at zero, and the family of the rest of each.
ZERO_ADJUSTED = {"ZABeta": "Beta", "ZAGamma": "Gamma", "ZALN": "LogNormal"}
# The open interval of physical values for each pairing of transform and support that makes sense.
# The sigmoid rounds to 1 in single precision near 43.
RANGES = {
    ("identity", "unit"): (0.0, 1.0),
    ("identity", "positive"): (0.0, np.inf),
    ("identity", "real"): (-np.inf, np.inf),
    ("sigmoid", "unit"): (0.0, 40.0),
    ("log10", "real"): (0.0, np.inf),
}
MAX_REDSHIFT = 20.0
# Above these, a column holds something else: a magnitude called z, or a mass that is not a logarithm.
_LARGEST = {"z": MAX_REDSHIFT, "logmass": 16, "logsfr": 8, "loglagn": 52}


@dataclass(frozen=True)
class Target:
    """A quantity to predict.

    Its labels are in the first of `linear_columns`, then of `columns`, that a table has, in any letter case.
    `linear_columns` hold the quantity of which the target is the logarithm: a label is then
    `log10(value) + log_offset`, and at least `log_floor`. With no floor, a value of zero is unlabelled.
    `family` is an XGBoostLSS distribution, of the value after `transform`.
    `missing` adds to the usual sentinels, such as -99, that mean "unlabelled".
    """

    name: str
    columns: tuple[str, ...]
    family: str = "Gaussian"
    transform: str = "identity"
    label: str = ""
    linear_columns: tuple[str, ...] = ()
    log_offset: float = 0.0
    log_floor: float | None = None
    missing: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.family not in SUPPORTS:
            raise AGNBoostError(f"unknown distribution {self.family!r}: choose from {', '.join(SUPPORTS)}")
        if (self.transform, self.support) not in RANGES:
            suited = [transform for transform, support in RANGES if support == self.support]
            raise AGNBoostError(
                f"the transform {self.transform!r} does not suit {self.family}: choose from {', '.join(suited)}"
            )

    @property
    def support(self) -> str:
        """Where the modelled value lies: "unit", "positive" or "real"."""
        return SUPPORTS[self.family]

    @property
    def zero_inflated(self) -> bool:
        return self.family in ZERO_ADJUSTED

    def reading(self, column: str) -> Self:
        """The same target, with its labels in this column alone."""
        linear = column.lower() in map(str.lower, self.linear_columns)
        return replace(self, columns=(column,), linear_columns=(column,) * linear)

    def find_column(self, table: "Table") -> str | None:
        """The column of `table` that holds the labels, if any."""
        present = {name.lower(): name for name in reversed(table.colnames)}
        for name in self.linear_columns + self.columns:
            if name in table.colnames:
                return name
            if name.lower() in present:
                return present[name.lower()]
        return None

    def values(self, table: "Table") -> Array:
        """The labels in physical units, NaN where a row has none. Labels outside the support are refused."""
        column = self.find_column(table)
        if column is None:
            wanted = self.linear_columns + self.columns
            near = get_close_matches(wanted[0], table.colnames)
            hint = f"; it has {', '.join(near)}" if near else ""
            raise AGNBoostError(
                f"the target {self.name} needs a column {' or '.join(wanted)}, and the table has none{hint}"
            )
        if table[column].dtype.kind not in "fiub" or table[column].ndim != 1:
            raise AGNBoostError(f"the target column {column} must hold one number in each row")

        values = np.where(np.ma.getmaskarray(table[column]), np.nan, np.asarray(table[column], dtype=float))
        for sentinel in (*SENTINELS, *self.missing):
            values[np.abs(values - sentinel) <= 1e-6 * abs(sentinel)] = np.nan
        if column.lower() in (name.lower() for name in self.linear_columns):
            values = self._logarithm(values, column)
        self.check(values)
        if beyond := np.count_nonzero(values > _LARGEST.get(self.name, np.inf)):
            raise AGNBoostError(
                f"{beyond:,} values of {column} are above {_LARGEST[self.name]:g}, too high for {self.label}: "
                f"mend them, or name another column, as in {self.name}=COLUMN"
            )
        return values

    def check(self, values: Array) -> None:
        """Refuse labels to which the distribution gives no density. NaN passes, as unlabelled."""
        low, high = RANGES[self.transform, self.support]
        inside = ((values >= low) if self.zero_inflated else (values > low)) & (values < high)
        outside = values[~inside & ~np.isnan(values)]
        if len(outside):
            interval = f"{'[' if self.zero_inflated else '('}{low:g}, {high:g})"
            raise AGNBoostError(
                f"{len(outside):,} of {len(values):,} values of {self.name} lie outside {interval}, the support of "
                f"{self.family} (the first is {outside[0]:g}): mend or blank them, or choose another distribution"
            )

    def _logarithm(self, values: Array, column: str) -> Array:
        if negative := np.count_nonzero(values < 0):
            raise AGNBoostError(
                f"{negative:,} of {len(values):,} values of {column} are negative, and {self.name} is their "
                "logarithm: mend or blank them"
            )
        with np.errstate(divide="ignore"):
            logarithm = np.log10(values) + self.log_offset
        if self.log_floor is None:
            return np.where(values == 0, np.nan, logarithm)
        return np.maximum(logarithm, self.log_floor)

    def to_json(self) -> dict[str, Any]:
        return {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(self).items()}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        values: dict[str, Any] = {key: tuple(item) if isinstance(item, list) else item for key, item in fields.items()}
        return cls(**values)


TARGETS = {
    target.name: target
    for target in (
        Target(
            "z",
            ("universe.redshift", "true_z", "z_spec", "zspec", "redshift", "z"),
            "Beta",
            "sigmoid",
            "redshift",
            missing=(-1.0, 0.0, 99.0, 999.0, 9999.0),
        ),
        Target("fracagn", ("agn.fracAGN", "true_fracagn", "fracagn"), "ZABeta", label="fracAGN", missing=(-1.0,)),
        Target(
            "logmass",
            ("true_logmass", "logmass"),
            label="log10 stellar mass [Msun]",
            linear_columns=("stellar.m_star",),
        ),
        # Photometry cannot tell rates below the floor apart, and a quenched model's can be 1e-30.
        Target(
            "logsfr",
            ("true_logsfr", "logsfr"),
            label="log10 star formation rate [Msun/yr]",
            linear_columns=("sfh.sfr100Myrs",),
            log_floor=-4.0,
        ),
        # CIGALE's luminosities are in W.
        Target(
            "loglagn",
            ("true_loglagn", "loglagn"),
            label="log10 AGN luminosity [erg/s]",
            linear_columns=("agn.window_luminosity",),
            log_offset=7.0,
        ),
    )
}


def parse_target(text: str | Target) -> Target:
    """The target that `NAME[=COLUMN][:Distribution[:transform]]` stands for. A `Target` passes through.

    NAME is a built-in target, one of its label columns, or any other column, which is Gaussian unless stated.
    """
    if isinstance(text, Target):
        return text
    name, *options = (part.strip() for part in text.split(":"))
    if not name or len(options) > 2:
        raise AGNBoostError(
            f"cannot read the target {text!r}: give one of {', '.join(TARGETS)}, or COLUMN[:Distribution[:transform]]"
        )
    name, _, column = (part.strip() for part in name.partition("="))
    target = _named(name, linear=not options)
    if column:
        target = target.reading(column)
    if not options:
        return target
    family = {known.lower(): known for known in SUPPORTS}.get(options[0].lower(), options[0])
    inherited = target.transform if SUPPORTS.get(family) == target.support else "identity"
    return replace(target, family=family, transform=options[1].lower() if len(options) == 2 else inherited)


def _named(name: str, *, linear: bool) -> Target:
    """A built-in target by its name or by a label column, which is then the only one read; else a new one."""
    if name.lower() in TARGETS:
        return TARGETS[name.lower()]
    for target in TARGETS.values():
        if name.lower() in map(str.lower, target.columns):
            # "redshift" is also just the word for the quantity.
            others = target.columns if name.lower() == "redshift" else ()
            return replace(target, columns=tuple(dict.fromkeys((name, *others))), linear_columns=())
        if linear and name.lower() in map(str.lower, target.linear_columns):
            return target
    return Target(name, (name,), label=name)
