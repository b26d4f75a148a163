"""The steppers that use DeepSpeed. Only workers import this file, since a head node has no GPU."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import deepspeed
import torch
from deepspeed import utils as sharded
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.optim import Optimizer

from olora_ray.backbone.team import Team
from olora_ray.engine.flat import FlatParameters
from olora_ray.engine.stepper import Stepper, clip_like_torch, has_step_hooks
from olora_ray.settings.declarations import Execution

# Otherwise `initialize` probes for its kernels, and compiles one for a CPU: minutes with a
# compiler, fatal without one.
deepspeed.ops.__compatible_ops__ = {}

_BUCKET = 2**24
"""The entries of a buffer for communication. DeepSpeed's default would set 2 GB aside."""


class _DeepSpeedStepper(Stepper):
    """What the steppers of all ZeRO stages share: starting, stepping and freeing DeepSpeed."""

    def _start(self, module: nn.Module, execution: Execution) -> None:
        config = _config(self._max_grad_norm, execution)
        # SGD treats each entry alone, but is not on DeepSpeed's list of those that do.
        config["zero_allow_untested_optimizer"] = isinstance(self.optimizer, torch.optim.SGD)
        self.engine = deepspeed.initialize(
            model=module,
            optimizer=self.optimizer,  # An optimizer named in the config would compile a kernel.
            config=config,
        )[0]

    def close(self) -> None:
        super().close()
        self.engine.destroy()
        # Reference cycles keep the engine alive until the next garbage collection, so empty it.
        self.optimizer.state.clear()
        self.optimizer.param_groups.clear()
        held = vars(self.engine.optimizer)
        for name, value in list(held.items()):
            if type(value) in (list, dict):
                held[name] = type(value)()

    def _update(self) -> Tensor:
        self.engine.step()
        norm = self.engine.get_global_grad_norm()  # After an overflow, this is Python's `inf`.
        return torch.as_tensor(norm, dtype=torch.float32, device=self.parameters[0].device)


class ZeroStepper(_DeepSpeedStepper):
    """ZeRO 1 and 2: DeepSpeed reduces, clips, and shards or offloads the optimizer.

    Micro-batches accumulate outside it and are handed over once a step. So workers talk once a
    step, each can redo its share after running out of memory, and DeepSpeed never sees the frozen
    weights, which it would broadcast at every stage.
    """

    def __init__(
        self, module: nn.Module, optimizer: Optimizer, max_grad_norm: float, execution: Execution
    ) -> None:
        super().__init__(module, optimizer, max_grad_norm)
        self._flat = FlatParameters(optimizer, join=execution.zero_stage > 0)
        # ZeRO copies a whole parameter group at a time, so each flat weight gets its own.
        optimizer.param_groups = [
            group | {"params": [weight]}
            for group in optimizer.param_groups
            for weight in group["params"]
        ]
        self._start(self._flat, execution)
        self._flat.relink()
        self._offloads = execution.offload
        if execution.zero_stage and not execution.offload:
            self._share_master_weights()

    def step(self) -> Tensor:
        self.engine.backward(self.engine(self._take_gradients().pop))
        return self._update()

    @contextmanager
    def editing_weights(self) -> Iterator[None]:
        yield
        if self._offloads:  # The next step starts from ZeRO's own copy.
            self.engine.optimizer.refresh_fp32_params()

    @property
    def was_bypassed(self) -> bool:
        return super().was_bypassed or not self._flat.is_linked

    def close(self) -> None:
        super().close()
        self._flat.release()

    def _share_master_weights(self) -> None:
        """Drop ZeRO's fp32 copy of its share of the weights, since ours are in fp32 already."""
        zero, rank = self.engine.optimizer, deepspeed.comm.get_rank()
        shares = zero.parallel_partitioned_bit16_groups
        for master, share in zip(zero.single_partition_of_fp32_groups, shares, strict=True):
            if master.dtype == share[rank].dtype:
                master.data = share[rank].data
        for weight in self._flat.weights:
            weight._hp_mapping = None  # Only checkpoints need it, and it keeps the copy alive.


class Zero0Stepper(ZeroStepper):
    """ZeRO-0: DeepSpeed only reduces. A hook clips, since DeepSpeed would not report the norm."""

    def _update(self) -> Tensor:
        norms = []

        def clip(*_: Any) -> None:
            norms.append(clip_like_torch(list(self._flat.weights), self._max_grad_norm))

        with self.optimizer.register_step_pre_hook(clip):
            self.engine.step()
        return norms[0]


class Zero3Stepper(_DeepSpeedStepper):
    """ZeRO-3: the frozen weights are sharded too, so every pass goes through DeepSpeed."""

    shards_model = True

    def __init__(
        self, module: nn.Module, optimizer: Optimizer, max_grad_norm: float, execution: Execution
    ) -> None:
        super().__init__(module, optimizer, max_grad_norm)
        self._start(module, execution)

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

    @contextmanager
    def editing_gradients(self, team: Team) -> Iterator[list[Tensor]]:
        # With offload, only this puts the gradients where they can be read.
        self.engine.optimizer.finalize_gradient_accumulation_boundary()
        gradients = [sharded.safe_get_full_grad(weight) for weight in self.parameters]
        with self.whole_weights():
            yield gradients
        for weight, gradient in zip(self.parameters, gradients, strict=True):
            sharded.safe_set_local_grad(weight, _own_share(gradient, weight))

    @contextmanager
    def editing_weights(self) -> Iterator[None]:
        with deepspeed.zero.GatheredParameters(self.parameters, modifier_rank=0):
            yield
            for weight in self.parameters:  # The next step starts from ZeRO's own copy.
                sharded.safe_set_local_fp32_param(weight, _own_share(weight.detach(), weight))

    @property
    def was_bypassed(self) -> bool:
        return has_step_hooks(self.optimizer)  # The hooks on the parameters are ZeRO's own.


def _own_share(whole: Tensor, weight: Any) -> Tensor:
    """Cut out this worker's part of a tensor that has the shape of a sharded weight.

    DeepSpeed's `safe_set_full_grad` would fail where the last part is padded.
    """
    size, rank = weight.partition_numel(), deepspeed.comm.get_rank()
    part = whole.flatten()[rank * size : (rank + 1) * size]
    return pad(part, (0, size - len(part)))


BY_ZERO_STAGE: Sequence[Callable[..., Stepper]] = (
    Zero0Stepper,
    ZeroStepper,
    ZeroStepper,
    Zero3Stepper,
)


def _config(max_grad_norm: float, execution: Execution) -> dict[str, Any]:
    zero: dict[str, Any] = {
        "stage": execution.zero_stage,
        "reduce_bucket_size": _BUCKET,
        "allgather_bucket_size": _BUCKET,
        "overlap_comm": False,
        # Otherwise our gradients are flat already, and this buffer would only copy them.
        "contiguous_gradients": execution.zero_stage == 3 or execution.offload,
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
