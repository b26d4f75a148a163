"""A method that acts on the gradient, as GPM does (Saha et al., 2021, arXiv 2103.09762).

olora-ray train --order 1 --plugin examples/projected.py --method projected
"""

import torch

from olora_ray import api
from olora_ray.methods.olora import OLoRA


@api.method("projected")
class Projected(OLoRA):
    """O-LoRA, with the gradient of each A kept out of the row space of the earlier ones."""

    def begin(self, history, stage):
        super().begin(history, stage)
        self.bases = {}
        for name, weight in self.trained_weights().items():
            if history and name.endswith(".lora_A"):
                earlier = torch.cat([state[name] for state in history]).to(weight)
                self.bases[name] = torch.linalg.qr(earlier.T).Q  # (in, earlier ranks)

    def before_step(self, gradients):
        self.removed = 0.0
        for name, basis in self.bases.items():
            inside = gradients[name] @ basis @ basis.T
            outside = gradients[name] - inside
            # Where only rounding error is left, Adam would scale that up to a whole step.
            gradients[name] = outside * (outside.norm() > 1e-4 * inside.norm())
            self.removed += inside.square().sum()

    def step_scalars(self):
        return {"removed_norm": self.removed**0.5}
