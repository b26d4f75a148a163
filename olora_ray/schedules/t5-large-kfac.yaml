# The same for every task, so it fits any order. Chosen on validation, in study large-weights.
# Model: google-t5/t5-large. Preset large. See docs/results/findings.md for what it is worth.
constraint: kfac
lambda1: 100.0
lambda2: 0.0
rank: 8
statistics_damping: 0.1
