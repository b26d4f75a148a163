# Three strengths of nullspace alone: as many as kfac and O-LoRA had in the search over kinds.
projection: nullspace
energy: {choice: [0.8, 0.9, 0.95], shape: constant}
lambda1: 0
lambda2: 0
