# Found by study constraints5 on order 5, and the same for every task, so it fits any order.
# Model: google-t5/t5-small. Data: folder:CL_Benchmark.
# Preset small, seed 1, chosen on validation. See docs/results/findings.md for what it is worth.
constraint: kfac
lambda1: 100.0
lambda2: 0.0
rank: 8
