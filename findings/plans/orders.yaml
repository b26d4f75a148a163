# No constraint beside O-LoRA's penalty, kfac and nullspace, each at the weight that did best on
# validation in the searches of findings/kinds. Its seeds are new: no choice has seen their scores.
seeds: [2001, 2002, 2003]
base: {lambda1: 0, lambda2: 0, matrix: diagonal, validation_rows: 20}
variants:
  olora: {lambda1: 5}
  kfac: {constraint: kfac, lambda1: 100}
  nullspace: {projection: nullspace, energy: 0.8}
