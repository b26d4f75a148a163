"""A method with a setting of its own.

olora-ray tune --order 1 --plugin examples/averaged.py --method averaged
"""

from olora_ray import api
from olora_ray.methods.seqlora import SeqLoRA


@api.method(
    "averaged",
    settings={"keep": api.Setting(0.5, low=0, high=1, per_task=True)},
    space={"keep": {"linear": [0, 0.9]}},
)
class Averaged(SeqLoRA):
    """One LoRA learns each task in turn, then moves the share `keep` of the way back."""

    @staticmethod
    def in_effect(settings, position):
        """There is nothing to keep on the first task, so all values of `keep` share its stage."""
        return settings.without("keep") if position == 1 else settings

    def begin(self, history, stage):
        super().begin(history, stage)
        self.before, self.keep = history[-1] if history else {}, stage.settings.keep

    def end(self):
        for name, weight in self.weights.live().items() if self.before else ():
            weight.data.lerp_(self.before[name].to(weight), self.keep)
        return super().end()
