"""`agnboost demo`: the main job, on a bundled mock catalogue."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from agnboost.analysis.evaluate import Evaluation
from agnboost.errors import AGNBoostError
from agnboost.model.result import AGN_THRESHOLD
from agnboost.model.store import DEMO_CATALOG, load_model
from agnboost.report import write_report
from agnboost.report.contents import comparison, true_values
from agnboost.tables import read_table, write_table

PANELS = 6


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", default="agnboost-demo", metavar="FOLDER", help="default: %(default)s")


def run(options: Namespace) -> None:
    folder = Path(options.output).expanduser()
    if folder.exists() and not folder.is_dir():
        raise AGNBoostError(f"{folder} is a file: give -o a folder")
    folder.mkdir(parents=True, exist_ok=True)
    result = load_model().predict(DEMO_CATALOG)
    print(f"\nPredicted {len(result):,} mock galaxies. Against their true values:")
    print(_summary(comparison(result, true_values(result)[0])), flush=True)

    write_table(read_table(DEMO_CATALOG), folder / "mock_catalog.fits")
    write_table(result.to_table(), folder / "result.fits")
    write_report(result, folder / "report.html", panels=PANELS, title="AGNBoost report on the demo catalogue")
    print(f"\nWrote mock_catalog.fits, result.fits and report.html to {folder}")
    print(f"Open {(folder / 'report.html').resolve().as_uri()}")
    print("For your own catalogue: agnboost predict CATALOG -o result.fits")


def _summary(evaluation: Evaluation) -> str:
    z, agn = ({name: each.value for name, each in evaluation[target].metrics.items()} for target in ("z", "fracagn"))
    return (
        f"  redshift  sigma_NMAD {z['sigma_nmad']:.3f}, {z['outliers']:.1%} outliers; "
        f"the 68% and 95% intervals hold {z['coverage_68']:.0%} and {z['coverage_95']:.0%}\n"
        f"  fracAGN   RMSE {agn['rmse']:.3f}; {agn['agn_found']:.0%} of the AGN (fracAGN > {AGN_THRESHOLD}) are found, "
        f"and {agn['agn_purity']:.0%} of the candidates are AGN"
    )
