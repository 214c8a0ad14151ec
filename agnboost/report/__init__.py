"""One self-contained HTML page for a catalogue."""

from agnboost.report.page import write_report

__all__ = ["write_report"]
