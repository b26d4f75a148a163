# The winner of the search in findings/plasticity beside kfac's default, on seeds that chose nothing.
# The winner is a constant, so it is its own best constant and the same on every order.
orders: [4, 5, 6]
seeds: [1001, 1002, 1003]
base: {constraint: kfac, lambda1: 100, lambda2: 0, matrix: diagonal}
variants:
  winner: {lambda1: 32, learning_rate: 0.003, lr_schedule: linear, epochs: 2}
