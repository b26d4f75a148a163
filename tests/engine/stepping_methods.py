"""A plug-in whose methods act on the step, each in another way."""

import torch

from olora_ray import api
from olora_ray.methods.olora import OLoRA


@api.method("clamped")
class Clamped(OLoRA):
    """Uses each hook in a way that is not linear, and draws random numbers."""

    def before_step(self, gradients):
        for name, gradient in gradients.items():
            gradients[name] = gradient * (0.5 + torch.rand(gradient.shape) + gradient.norm())

    def after_step(self, weights):
        for name in weights:
            if name.endswith("lora_B"):
                weights[name] = weights[name].clamp(-0.012, 0.012)

    def step_scalars(self):
        weights = self.trained_weights().items()
        return {"largest": max(w.abs().max() for name, w in weights if name.endswith("lora_B"))}


class WithBases(OLoRA):
    def begin(self, history, stage):
        super().begin(history, stage)
        self.bases = {
            weight: torch.linalg.qr(torch.cat([state[name] for state in history]).T).Q
            for name, weight in self.trained_weights().items()
            if history and name.endswith("lora_A")
        }

    def project(self, *_):
        for weight, basis in self.bases.items():
            if weight.grad is not None:
                weight.grad -= weight.grad @ basis @ basis.T


@api.method("optimizer_hook")
class OptimizerHook(WithBases):
    def optimizer(self, parameters, rate):
        optimizer = super().optimizer(parameters, rate)
        optimizer.register_step_pre_hook(self.project)
        return optimizer


@api.method("own_optimizer")
class OwnOptimizer(WithBases):
    def optimizer(self, parameters, rate):
        project = self.project

        class Projecting(torch.optim.AdamW):
            def step(self):
                project()
                super().step()

        return Projecting(parameters, rate, weight_decay=0.0)


@api.method("tensor_hook")
class TensorHook(WithBases):
    def begin(self, history, stage):
        super().begin(history, stage)
        for weight, basis in self.bases.items():

            def project(weight, basis=basis):
                weight.grad -= weight.grad @ basis @ basis.T

            weight.register_post_accumulate_grad_hook(project)
