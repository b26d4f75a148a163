# Chooses the weight of each constraint for T5-large (`--preset large`), on validation rows alone.
# The stream is five short tasks of order 5, in its sequence. The base has their published values,
# with λ2 = 0 on the first task, as every published schedule has.
tasks: [MNLI, QQP, dbpedia, agnews, amazon]
seeds: [1]
base: {lambda1: 5, lambda2: [0, 0.1, 0, 0.1, 0.1], matrix: diagonal, test_rows: 1}
variants:
  olora-0.5: {lambda1: 0.5, lambda2: 0}
  kfac-100: {constraint: kfac, lambda1: 100, lambda2: 0, statistics_damping: 0}
  damped-100: {constraint: kfac, lambda1: 100, lambda2: 0, statistics_damping: 0.1}
