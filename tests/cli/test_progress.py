"""What a terminal shows while a command runs."""

import io
import logging

from rich.console import Console

from layerlab.cli import terminal
from layerlab.runner.activity import LOGGER


def test_a_terminal_gets_true_counts_and_a_program_s_stage_as_text(monkeypatch):
    screen = io.StringIO()
    monkeypatch.setattr(terminal, "err", Console(file=screen, force_terminal=True, color_system=None, _environ={}))
    with terminal.progress() as watch:
        watch("old", 3, 7)
        logging.getLogger(LOGGER).debug("%s", "[bold]train.py on new: running it")
    shown = screen.getvalue()
    assert "3/7" in shown and "[bold]train.py on new: running it" in shown and "/100" not in shown
