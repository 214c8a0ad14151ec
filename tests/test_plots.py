"""Plots draw the numbers that they claim to, and cope with catalogues that give them little."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.contour import ContourSet

import agnboost
from agnboost import AGNBoostError, plots
from agnboost.model.store import DEMO_CATALOG
from agnboost.plots.style import png
from agnboost.tables import read_table

F444W, F770W, F1000W = "jwst.nircam.F444W", "jwst.miri.F770W", "jwst.miri.F1000W"


@pytest.fixture(scope="module")
def table():
    return read_table(DEMO_CATALOG)[:400]


@pytest.fixture(scope="module")
def result(table):
    return agnboost.load_model().predict(table)


def drawn(axes, label):
    handles, labels = axes.get_legend_handles_labels()
    return next(handle for handle, text in zip(handles, labels, strict=True) if text.startswith(label))


def test_a_source_shows_each_state_and_whole_distributions(table):
    one = table[:1].copy()
    for band, flux, error in ((F444W, 2e-3, 1e-5), (F770W, 5e-3, -1), (F1000W, -1e-4, 1e-3)):
        one[band], one[f"{band}_err"] = [flux], [error]
    one["id"] = [r"$\frac{$"]
    result = agnboost.load_model().predict(one)
    figure = plots.plot_source(result, id=r"$\frac{$", truth={"z": 1.25})
    sed, redshift, fracagn = figure.axes
    assert [4.4017, 2.0] in drawn(sed, "measured").lines[0].get_xydata().astype(float).round(4).tolist()
    assert [7.6393, 5.0] in drawn(sed, "upper limit").get_xydata().round(4).tolist()
    assert [9.9531, 2.0] in drawn(sed, "undetected").get_xydata().round(4).tolist()
    assert len(drawn(sed, "restored").get_xdata()) == len(result.model.bands)
    grid, density = redshift.lines[0].get_data()
    assert np.trapezoid(density, grid) == pytest.approx(1, abs=0.03)
    assert drawn(redshift, "true").get_xdata()[0] == 1.25
    assert sum(bar.get_height() for bar in drawn(fracagn, "P(> 0.3)")) == pytest.approx(
        result.columns["p_agn"][0], abs=1e-4
    )
    assert png(figure, dpi=30).startswith(b"\x89PNG")  # the identifier is not parsed as TeX


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "choose one"),
        ({"row": 400}, "no row 400"),
        ({"id": "x"}, "no source"),
        ({"row": 0, "targets": ["q"]}, "'q'"),
    ],
)
def test_an_unknown_source_or_target_is_refused(result, options, message):
    with pytest.raises(AGNBoostError, match=message):
        plots.plot_source(result, **options)


def test_the_agn_share_finds_a_step_and_counts_each_source_once(result):
    rng = np.random.default_rng(0)
    z = np.concatenate([rng.uniform(0.5, 1, 320), rng.uniform(1, 5, 77), [9, 9.001, 9.002]])
    made = replace(result)
    vars(made)["columns"] = result.columns | {"z_phot": z, "p_agn": np.where(z < 1, 0.1, 0.8)}
    blocks = plots.agn_share(made, rows=np.ones(400, bool))
    assert (blocks["sources"].sum(), blocks["candidates"].sum()) == (400, 80)
    assert blocks["sources"].min() >= 10
    assert np.abs(blocks["z_high"] - 1).min() < 0.05
    assert (blocks["share"][0], blocks["expected"][0]) == pytest.approx((0, 0.1), abs=0.02)
    points = drawn(plots.plot_agn_share(made, rows=np.ones(400, bool)).axes[0], "candidates").lines[0]
    np.testing.assert_allclose(points.get_ydata().astype(float), blocks["share"])


def test_sources_without_miri_do_not_dilute_the_agn_share(table):
    nircam = agnboost.load_model().predict(table[[name for name in table.colnames if "miri" not in name]])
    assert len(plots.agn_share(nircam)) == 0
    assert "fewer than 10" in plots.plot_agn_share(nircam).axes[0].texts[0].get_text()


def test_colours_are_those_of_the_detections_over_the_mocks(result, table):
    (axes,) = plots.plot_colours(result, [("F444W", "F770W", "F770W", "F1000W")]).axes
    flux, error = (np.array([table[band + end] for band in (F444W, F770W, F1000W)], float) for end in ("", "_err"))
    flux = flux[:, ((error > 0) & (flux > 3 * error)).all(axis=0)]
    points = np.vstack([collection.get_offsets() for collection in axes.collections[-2:]])
    np.testing.assert_allclose(np.sort(points[:, 0]), np.sort(2.5 * np.log10(flux[1] / flux[0])), atol=1e-6)
    assert sum(isinstance(collection, ContourSet) for collection in axes.collections) == 2
    with pytest.raises(AGNBoostError, match="four of the catalogue's bands"):
        plots.plot_colours(result, [("F444W", "W1", "W1", "W2")])


def test_accuracy_plots_agree_with_the_evaluation(table):
    evaluation = agnboost.evaluate(table[:150], draws=0)
    scores = evaluation["z"]
    points = plots.plot_predicted(evaluation, ["z"]).axes[0].collections[0].get_offsets()
    np.testing.assert_allclose(points, np.column_stack([scores.true, scores.estimate]))
    coverage = plots.plot_calibration(evaluation, ["z"]).axes[1]
    assert drawn(coverage, "68%").get_ydata()[0] == pytest.approx(scores["coverage_68"].value, abs=0.01)


def test_training_curves_are_the_models_own(result):
    history = {"examples": [100, 200], "train": [3.0, 1.0], "valid": [3.5, 2.0]}
    network, trees, *_ = plots.plot_training(replace(result.model, provenance={"network_history": history})).axes
    assert drawn(network, "validation").get_xydata().tolist() == [[100, 3.5], [200, 2.0]]
    assert list(drawn(trees, "training").get_ydata()) == next(iter(result.model.trees.values())).history["train"]


def test_a_row_without_bands_is_said_to_have_no_answer(table):
    one = table[["id", F444W]][:1].copy()
    one[F444W] = [np.nan]
    result = agnboost.load_model().predict(one)
    for figure in (plots.plot_source(result, 0), plots.plot_population(result), plots.plot_colours(result)):
        assert all(axes.texts and not axes.has_data() for axes in figure.axes)
