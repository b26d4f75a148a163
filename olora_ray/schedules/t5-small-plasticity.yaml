# Found by study recipes on orders 4, 5 and 6. The same for every task, so it fits any order.
# Model: google-t5/t5-small. Data: folder:CL_Benchmark.
# Preset small, seed 1, chosen on validation. See docs/results/search.md for what it is worth.
constraint: kfac
lambda1: 32.0
lambda2: 0.0
rank: 8
learning_rate: 0.003
lr_schedule: linear
epochs: 2
