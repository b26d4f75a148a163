"""IncLoRA: a new LoRA for each task, on top of the frozen earlier ones, with no penalty."""

from olora_ray.methods.olora import OLoRA
from olora_ray.settings.declarations import StageSettings


class IncLoRA(OLoRA):
    """O-LoRA with λ1 = λ2 = 0. Both terms are still logged, to show the overlap that arises."""

    def strengths(self, settings: StageSettings) -> tuple[float, float]:
        return 0.0, 0.0
