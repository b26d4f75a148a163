"""The DeepSpeed back ends. Only workers import this file, since a head node has no GPU."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import deepspeed
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from olora_ray.declarations import Execution
from olora_ray.engine.backend import TorchBackend

# Otherwise `initialize` compiles this CPU kernel: minutes with a compiler, fatal without one.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False

_BUCKET = 2**24  # elements; DeepSpeed's default would set 2 GB aside


class _Handover(nn.Module):
    """A loss whose gradient is the one given: ⟨parameters, gradients⟩."""

    def __init__(self, parameters: Sequence[nn.Parameter]) -> None:
        super().__init__()
        self.weights = nn.ParameterList(parameters)

    def forward(self, gradients: Sequence[Tensor]) -> Tensor:
        flat = nn.utils.parameters_to_vector
        return flat(self.weights) @ flat(gradients)


class ZeroBackend(TorchBackend):
    """ZeRO 1 and 2: DeepSpeed reduces, clips, and shards or offloads the optimizer.

    Micro-batches accumulate outside it and are handed over once a step. So workers talk once a
    step, each can redo its share after running out of memory, and DeepSpeed never sees the frozen
    weights, which it would broadcast at every stage.
    """

    def __init__(
        self, module: nn.Module, optimizer: Optimizer, max_grad_norm: float, execution: Execution
    ) -> None:
        super().__init__(module, optimizer, max_grad_norm)
        self.engine = deepspeed.initialize(
            model=module if self.shards_model else _Handover(self.parameters),
            optimizer=self.optimizer,  # One named in the config would compile a kernel.
            config=_config(max_grad_norm, execution),
        )[0]

    def step(self) -> Tensor:
        self.engine.backward(self.engine(self._gradients))
        self.discard()
        return self._update()

    def close(self) -> None:
        super().close()
        self.engine.destroy()

    def _update(self) -> Tensor:
        self.engine.step()
        return torch.as_tensor(self.engine.get_global_grad_norm(), dtype=torch.float32)


class Zero0Backend(ZeroBackend):
    """ZeRO-0: DeepSpeed only reduces. It would clip without telling the norm, so a hook clips."""

    def _update(self) -> Tensor:
        norms = []
        with self.optimizer.register_step_pre_hook(lambda *_: norms.append(self._clip())):
            self.engine.step()
        return norms[0]


class Zero3Backend(ZeroBackend):
    """ZeRO-3: the frozen weights are sharded too, so every pass goes through DeepSpeed."""

    shards_model = True

    def accumulate(self, *inputs: Any) -> Tensor:
        loss, terms = self.engine(*inputs)
        self.engine.backward(loss)
        detached: Tensor = terms.detach()
        return detached

    def step(self) -> Tensor:
        return self._update()

    @contextmanager
    def whole_weights(self) -> Iterator[None]:
        with deepspeed.zero.GatheredParameters(self.parameters):
            yield


BY_STAGE = (Zero0Backend, ZeroBackend, ZeroBackend, Zero3Backend)


def _config(max_grad_norm: float, execution: Execution) -> dict[str, Any]:
    zero: dict[str, Any] = {
        "stage": execution.zero_stage,
        "reduce_bucket_size": _BUCKET,
        "allgather_bucket_size": _BUCKET,
        "overlap_comm": False,
    }
    if execution.offload:
        zero["offload_optimizer"] = {"device": "cpu"}
        if execution.zero_stage == 3:
            zero["offload_param"] = {"device": "cpu"}
    # No `bf16` section: it would cast the adapters too. The model runs its own autocast.
    return {
        "train_micro_batch_size_per_gpu": 1,  # required, but unused without managed accumulation
        "managed_gradient_accumulation": False,
        "gradient_clipping": max_grad_norm if execution.zero_stage else 0.0,
        "zero_optimization": zero,
        "zero_force_ds_cpu_optimizer": False,
    }
