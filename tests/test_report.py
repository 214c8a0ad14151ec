"""The report and the demo, and the page in a real browser."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table

import agnboost
from agnboost import AGNBoostError
from agnboost.cli import main
from agnboost.model.store import DEMO_CATALOG
from agnboost.report.contents import true_values
from agnboost.tables import read_table, write_table

MARKUP = '<b>"&amp;</b><script>document.title = "ran"</script>'
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome", "chrome"))), None)


@pytest.mark.skipif(BROWSER is None, reason="no Chromium on the PATH")
def test_the_page_works_in_a_browser_and_keeps_text_as_text(tmp_path):
    from playwright.sync_api import sync_playwright

    table = read_table(DEMO_CATALOG)[:300]
    table.remove_columns([name for name in table.colnames if name.startswith("true_")])
    table["id"] = [f"{2**63 + row} {MARKUP}" for row in range(len(table))]
    table.rename_column("jwst.nircam.F444W", MARKUP)
    columns = {"F444W": {"flux": MARKUP, "error": "jwst.nircam.F444W_err", "unit": "mJy"}}
    result = agnboost.write_report(table, tmp_path / "page.html", panels=1, title=MARKUP, columns=columns).to_table()
    candidates = result[result["p_agn"] > 0.5]
    assert len(candidates) > 3

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER).new_page(viewport={"width": 420, "height": 800})
        trouble, requests = [], []
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "page.html").as_uri())

        def column(name):
            names = page.locator("#candidates th").all_text_contents()
            return page.locator(f"#candidates td:nth-child({names.index(name) + 1})").all_text_contents()

        assert page.title() == MARKUP
        assert page.locator("b").count() == 0
        assert MARKUP in page.locator("#layout td").all_text_contents()
        assert page.locator("#summary dd").all_text_contents()[0] == "300"
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert page.locator("article .id").text_content() == column("id")[0]

        for sign in (1, -1):
            page.get_by_role("button", name="logmass").click()
            expected = sign * np.sort(sign * candidates["logmass"])
            np.testing.assert_allclose(np.array(column("logmass"), float), expected, atol=0.051)
        page.get_by_role("button", name="id").click()
        assert column("id") == list(candidates["id"])
        page.locator("#candidates a").click()
        assert page.locator("article:target").count() == 1
    assert not trouble
    assert [url for url in requests if not url.startswith("data:")] == [(tmp_path / "page.html").as_uri()]


def test_the_demo_writes_its_result_and_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("agnboost.cli.demo.PANELS", 1)
    assert main(["demo"]) == 0
    result, known = (Table.read(f"agnboost-demo/{name}.fits") for name in ("result", "mock_catalog"))
    outliers = np.mean(np.abs(result["z_phot"] - known["true_z"]) > 0.15 * (1 + known["true_z"]))
    printed = capsys.readouterr()
    assert f"{outliers:.1%} outliers" in printed.out
    assert printed.err.count("median AB") == 1
    assert "Do the intervals hold?" in (tmp_path / "agnboost-demo" / "report.html").read_text(encoding="utf-8")


def test_a_column_that_may_hold_estimates_is_compared_only_when_named():
    table = read_table(DEMO_CATALOG)[:5]
    table.rename_column("true_z", "redshift")
    result = agnboost.load_model().predict(table)
    assert list(true_values(result)[0]) == ["fracagn"]
    np.testing.assert_array_equal(true_values(result, "redshift")[0]["z"].values, table["redshift"])


def test_an_empty_catalogue_gets_a_page(tmp_path):
    write_table(read_table(DEMO_CATALOG)[:0], tmp_path / "empty.fits")
    assert main(["report", str(tmp_path / "empty.fits"), "-o", str(tmp_path / "page.html")]) == 0
    assert "No source has a probability above 0.5" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_model_without_a_network_or_fracagn_gets_a_page_without_candidates(tmp_path):
    model = agnboost.load_model()
    model = replace(model, network=None, trees={"z": model.trees["z"]})
    table = read_table(DEMO_CATALOG)["id", "jwst.nircam.F444W"][:20]
    assert agnboost.write_report(table, tmp_path / "page.html", model=model).targets == ("z",)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "median redshift" in page
    assert "AGN candidates" not in page


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("page.fits", {}, "end .* in .html"),
        ("nowhere/page.html", {}, "does not exist"),
        ("page.html", {"panels": 201}, "0 to 200 panels"),
        ("page.html", {"unit": "furlongs"}, "unknown unit"),
    ],
)
def test_a_refused_report_leaves_no_file(tmp_path, name, options, message):
    with pytest.raises(AGNBoostError, match=message):
        agnboost.write_report(DEMO_CATALOG, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())
