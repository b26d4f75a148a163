# Found by study order5, as run 32c85b62b93df47c5ffc.
# Model: google-t5/t5-small. Data: folder:CL_Benchmark.
# Preset small, seed 1, chosen on validation. See docs/results/ablations.md for what it is worth.
tasks: [MultiRC, BoolQA, WiC, MNLI, CB, COPA, QQP, RTE, IMDB, SST-2, dbpedia, agnews, yelp, amazon, yahoo]
lambda1: [50.0, 50.0, 50.0, 50.0, 50.0, 50.0, 50.0, 50.0, 50.0, 50.0, 50.0, 50.0, 0.018, 50.0, 50.0]
lambda2: 0.0
rank: 8
