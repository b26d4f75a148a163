# No constraint beside O-LoRA and kfac on T5-large (`--preset large`). Both have the values that did
# best on validation in large-weights.yaml. Nothing is chosen here, so one validation row will do.
seeds: [2001]
base: {matrix: diagonal, validation_rows: 1}  # O-LoRA, with the order's published schedule
variants:
  unconstrained: {lambda1: 0, lambda2: 0}
  kfac: {constraint: kfac, lambda1: 100, lambda2: 0, statistics_damping: 0.1}
