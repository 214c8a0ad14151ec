"""A model file with any one part changed, under a valid checksum, is refused in one line or else predicts."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest

import agnboost
from agnboost.archive import DAMAGE, open_archive, write_archive
from agnboost.model.booster_check import check_booster
from agnboost.model.network import Network, layer_shapes
from agnboost.model.store import DEMO_CATALOG, KIND

JUNK = [None, "x", -1, 0, 1e308, float("nan"), 10**30, [], {}, [[1]], ["x"], True]
TRIALS = 60

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """The bundled model's manifest and members, with a tiny network and two rounds of trees."""
    model, path = agnboost.load_model(), tmp_path_factory.mktemp("fuzz") / "tiny.agnboost"
    weights = {}
    for index, shape in enumerate(layer_shapes(model.network.heads, len(model.bands), 4, 1)):
        weights |= {f"w{index}": np.full(shape, 0.01, "f4"), f"b{index}": np.zeros(shape[1], "f4")}
    trees = {name: replace(each, booster=each.booster[:2], history={}) for name, each in model.trees.items()}
    replace(model, network=Network(model.network.heads, len(model.bands), weights), trees=trees, provenance={}).save(
        path
    )
    with open_archive(path, KIND) as archive:
        return archive.manifest, archive.members


@pytest.fixture
def outcome(tmp_path):
    catalog = agnboost.read_catalog(DEMO_CATALOG)[:2]

    def run(manifest, members):
        write_archive(tmp_path / "changed.agnboost", KIND, manifest, members)
        try:
            return len(agnboost.load_model(tmp_path / "changed.agnboost").predict(catalog).to_table())
        except agnboost.AGNBoostError as error:
            assert "\n" not in str(error)
            return "refused"

    return run


def places(node):
    """Every (container, key) of a JSON document, with only the first item of each list."""
    for key in node if isinstance(node, dict) else range(len(node[:1])) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


def test_the_unchanged_file_predicts(parts, outcome):
    assert outcome(*parts) == 2


def test_a_changed_manifest(parts, outcome):
    generator, found = random.Random(0), set()
    for _ in range(TRIALS):
        manifest = json.loads(json.dumps(parts[0]))
        node, key = generator.choice(list(places(manifest)))
        if generator.random() < 0.2:
            del node[key]
        else:
            node[key] = generator.choice(JUNK)
        found.add(outcome(manifest, parts[1]))
    assert found == {2, "refused"}


@pytest.mark.parametrize("junk", [b"", np.zeros(3), np.array(1.0), np.array(["x"]), np.zeros((0, 4))], ids=repr)
@pytest.mark.parametrize("name", ["network/w0", "network/b3", "trees/0.ubj"])
def test_a_changed_member_is_refused(parts, outcome, name, junk):
    assert outcome(parts[0], parts[1] | {name: junk}) == "refused"


def test_a_changed_byte_of_a_booster_never_crashes_xgboost(parts, outcome):
    generator, found = random.Random(0), set()
    for _ in range(TRIALS):
        booster = bytearray(parts[1]["trees/0.ubj"])
        booster[generator.randrange(len(booster))] = generator.randrange(256)
        found.add(outcome(parts[0], parts[1] | {"trees/0.ubj": bytes(booster)}))
    assert found == {2, "refused"}


@pytest.mark.parametrize(("array", "value"), [(b"left_children", 0), (b"parents", 10**6), (b"split_indices", 10**6)])
def test_a_tree_that_loops_or_points_outside_is_refused(parts, array, value):
    booster = parts[1]["trees/0.ubj"]
    check_booster(booster)
    root = booster.index(array) + len(array) + len(b"[$l#L") + 8
    with pytest.raises(DAMAGE, match="malformed"):
        check_booster(booster[:root] + value.to_bytes(4) + booster[root + 4 :])
