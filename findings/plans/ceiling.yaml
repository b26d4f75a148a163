# Joint training beside kfac: the same rows, steps, rate and alpha, in one LoRA that is as large as
# the whole stack. It shuffles all tasks together, so one order stands for all three.
orders: [5]
seeds: [2001, 2002, 2003]
base: {constraint: kfac, lambda1: 100, lambda2: 0, matrix: diagonal, validation_rows: 20}
variants:
  joint: {method: mtl, trainable: lora, rank: 120, alpha: 32}
