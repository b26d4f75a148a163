"""Which runs and stages make a pair, and the intervals and verdicts that pairs support."""
