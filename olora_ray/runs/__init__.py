"""Runs: what they consist of, worked out before anything trains, and what they leave behind."""
