"""Functions that return matplotlib figures. They use no pyplot state and change no settings."""

from agnboost.plots.accuracy import plot_calibration, plot_predicted, plot_training
from agnboost.plots.colours import plot_colours
from agnboost.plots.explanations import plot_beeswarm, plot_explanation
from agnboost.plots.population import agn_share, plot_agn_share, plot_population
from agnboost.plots.source import plot_source

__all__ = [
    "agn_share",
    "plot_agn_share",
    "plot_beeswarm",
    "plot_calibration",
    "plot_colours",
    "plot_explanation",
    "plot_population",
    "plot_predicted",
    "plot_source",
    "plot_training",
]
