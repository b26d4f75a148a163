# Does more damping keep MNLI on T5-large (`--preset large`), and at what price? Validation rows
# alone. WiC and QQP bring the labels that take MNLI's rows over, and RTE relabels rows like its own.
tasks: [MNLI, WiC, QQP, RTE, agnews]
seeds: [1]
base:
  constraint: kfac
  lambda1: 100
  lambda2: 0
  statistics_damping: 0.1
  matrix: diagonal
  validation_rows: 200
  test_rows: 1
variants:
  damping-1: {statistics_damping: 1}
  damping-10: {statistics_damping: 10}
