"""The plugin that a lab folder's asv.conf.json names."""

from layerlab.report.asv.plugin import SeriesRepo, setup

__all__ = ["SeriesRepo", "setup"]
