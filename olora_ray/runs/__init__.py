"""Runs: their settings, the stages that they consist of, their cost and their table rows."""
