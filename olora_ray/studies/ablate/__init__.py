"""`ablate`: compare the variants of a plan with its base run."""
