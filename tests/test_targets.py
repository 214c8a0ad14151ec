import json

import numpy as np
import pytest
from astropy.table import MaskedColumn, Table

from agnboost.errors import AGNBoostError
from agnboost.targets import TARGETS, Target, parse_target


@pytest.mark.parametrize("column", ["universe.redshift", "redshift", "z_spec", "true_z", "Z_SPEC"])
def test_sentinel_and_masked_redshifts_are_unlabelled(column):
    table = Table({column: MaskedColumn([1.5, -1, 0, -99.9, np.nan, 2], mask=[0, 0, 0, 0, 0, 1], dtype=">f4")})
    np.testing.assert_array_equal(TARGETS["z"].values(table), [1.5] + [np.nan] * 5)
    assert table[column][1] == -1


def test_spectroscopic_redshifts_come_first_unless_another_column_is_named():
    table = Table({"redshift": [1.0], "z_spec": [2.0]})
    assert parse_target("z").values(table) == [2.0]
    assert parse_target("redshift").values(table) == [1.0]


@pytest.mark.parametrize(
    ("target", "values", "count"),
    [
        ("fracagn", [0, 0.5, 1, 1, -0.1], 3),
        ("z", [50, 1, np.inf, -0.5, 3], 3),
        ("x:Gamma", [0, 1, 2, 3, 4], 1),
        ("x:ZAGamma", [0, 1, 2, -3, 4], 1),
        ("x:Gaussian:log10", [0, 1, 2, -3, 4], 2),
        ("x", [0, 1, 2, -3, -np.inf], 1),
    ],
)
def test_values_outside_the_support_are_refused_with_their_count(target, values, count):
    with pytest.raises(AGNBoostError, match=f"^{count} of 5 values"):
        parse_target(target).values(Table({target.split(":")[0]: np.array(values, float)}))


def test_physical_targets_are_logarithms_of_cigale_columns():
    table = Table({"stellar.m_star": [1e9, 1e11], "sfh.sfr100Myrs": [10, 0.0], "agn.window_luminosity": [1e37, 0]})
    np.testing.assert_allclose(parse_target("stellar.m_star").values(table), [9, 11])
    np.testing.assert_allclose(TARGETS["logsfr"].values(table), [1, -4])
    np.testing.assert_allclose(TARGETS["loglagn"].values(table), [44, np.nan])
    np.testing.assert_allclose(parse_target("stellar.m_star:LogNormal").values(table), [1e9, 1e11])


def test_a_built_in_target_takes_another_distribution():
    assert (parse_target("z:lognormal").family, parse_target("z:lognormal").transform) == ("LogNormal", "identity")
    assert parse_target("z:ZABeta").transform == "sigmoid"
    assert parse_target("logmass:StudentT").linear_columns == ("stellar.m_star",)


@pytest.mark.parametrize(
    ("text", "message"),
    [("x:Poisson", "choose from Beta"), ("x:Beta:log10", "does not suit"), ("", "cannot read"), ("ag", "it has age")],
)
def test_a_bad_target_is_refused_with_the_remedy(text, message):
    with pytest.raises(AGNBoostError, match=message):
        parse_target(text).values(Table({"age": [1.0]}))


def test_a_column_of_text_is_refused():
    with pytest.raises(AGNBoostError, match="one number in each row"):
        parse_target("kind").values(Table({"kind": ["agn"]}))


@pytest.mark.parametrize("target", [*TARGETS.values(), parse_target("age:Weibull")])
def test_a_target_survives_json(target):
    assert Target.from_json(json.loads(json.dumps(target.to_json()))) == target
