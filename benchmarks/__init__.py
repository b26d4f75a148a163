"""Measurements, each run as `python -m benchmarks.NAME`. See docs/results/performance.md."""
