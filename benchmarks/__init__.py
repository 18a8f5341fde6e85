"""asv's benchmark suite, made from the YAML suites that lab.yaml names."""

from layerlab.report.asv.suite import benchmarks

globals().update(benchmarks())
