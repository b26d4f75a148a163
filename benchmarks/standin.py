"""A second device for machines that have no GPU. Its memory is the CPU's, but it is as strict as
CUDA: no operation mixes its tensors with the host's, NumPy cannot read them, and autocast follows
CUDA's lists. It says nothing of kernels, streams or NCCL.

Importing this changes torch for the rest of the process.
"""

import re
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils import backend_registration
from torch.utils._pytree import tree_leaves, tree_map_only

NAME = "standin"
_KEYS, _ATEN = torch._C.DispatchKey, torch.ops.aten
_ON_CPU = torch._C.DispatchKeySet(_KEYS.CPU)
_TAKE_HOST_INDICES = ("aten::index", "aten::index_put_", "aten::_index_put_impl_")


class _Runtime(backend_registration._DummyBackendModule):
    """What `torch.cuda` is to a GPU."""

    _initialized = True

    def get_amp_supported_dtype(self) -> list[torch.dtype]:
        return [torch.bfloat16]

    def get_rng_state(self, device: object = None) -> Tensor:
        return torch.get_rng_state()

    def set_rng_state(self, state: Tensor, device: object = None) -> None:
        torch.set_rng_state(state)

    def device(self, index: object) -> Any:
        return nullcontext()


backend_registration._setup_privateuseone_for_python_backend(NAME, _Runtime())
DEVICE = torch.device(NAME, 0)


def _layout(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.storage_offset(), tensor.shape, tensor.stride()


def _on_host(tensor: Tensor) -> Tensor:
    """Return a CPU tensor on the same bytes."""
    if tensor.device != DEVICE:
        return tensor
    return torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage().owner, *_layout(tensor))


def _on_device(host: Tensor, into: Tensor | None = None) -> Tensor:
    """Return a tensor of the device on the same bytes."""
    into = torch._C._acc.create_empty_tensor((0,), host.dtype) if into is None else into
    owner = host.untyped_storage()
    alias = torch._C._construct_storage_from_data_pointer(owner.data_ptr(), DEVICE, owner.nbytes())
    alias.owner = owner
    with torch._C._AutoDispatchBelowADInplaceOrView():
        _ATEN.set_.source_Storage_storage_offset.redispatch(_ON_CPU, into, alias, *_layout(host))
    return into


def _check_placement(operation: Any, arguments: tuple[Any, ...], leaves: list[Any]) -> None:
    """Refuse host tensors as CUDA does. Only a single number or a list of indices may be read."""
    tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
    written = tensors[0] if operation._schema.is_mutable else None
    if operation._schema.name in _TAKE_HOST_INDICES and not arguments[0].is_cpu:
        tensors = [value for value in arguments[:3] if isinstance(value, Tensor)]
    for tensor in tensors:
        if tensor.is_cpu and (tensor.dim() or tensor is written):
            raise RuntimeError(f"{operation} got tensors of both {NAME} and the CPU")
    if any(isinstance(leaf, torch.Generator) for leaf in leaves):
        raise RuntimeError(f"{operation} got a generator of the CPU for a tensor of {NAME}")


def _compute(operation: Any, *arguments: Any, **keywords: Any) -> Any:
    leaves = tree_leaves((arguments, keywords))
    _check_placement(operation, arguments, leaves)
    twins = {id(leaf): (leaf, _on_host(leaf)) for leaf in leaves if isinstance(leaf, Tensor)}
    given = tree_map_only(Tensor, lambda tensor: twins[id(tensor)][1], (arguments, keywords))
    if given[1].get("device"):
        given[1]["device"] = "cpu"
    if operation.overloadpacket is _ATEN.remainder:  # Its tensor may arrive as a plain number.
        operation = _ATEN.remainder
    with torch.autocast("cpu", enabled=False):
        outputs = operation(*given[0], **given[1])
    inputs = {id(host): tensor for tensor, host in twins.values()}

    def returned(host: Tensor) -> Tensor:
        tensor = inputs.get(id(host))
        if tensor is not None and (tensor.data_ptr(), tensor.shape) == (
            host.data_ptr(),
            host.shape,
        ):
            return tensor
        return _on_device(host, tensor)

    return tree_map_only(Tensor, returned, outputs)


def _copy(source: Tensor, target: Tensor, non_blocking: bool = False) -> Tensor:
    _on_host(target).copy_(_on_host(source))
    return target


def _autocast(operation: Any, dtype: torch.dtype, *arguments: Any, **keywords: Any) -> Any:
    def cast(tensor: Tensor) -> Tensor:
        is_eligible = tensor.dtype in (torch.float32, torch.bfloat16) and not tensor.is_cpu
        return tensor.to(dtype) if is_eligible else tensor

    with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(_KEYS.AutocastPrivateUse1)):
        given = tree_map_only(Tensor, cast, (arguments, keywords))
        return operation(*given[0], **given[1])


def _operation(name: str, overload: str) -> Any:
    return getattr(getattr(_ATEN, name), overload or "default")


def _register() -> list[torch.library.Library]:
    aten, others = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    for full_name in torch._C._dispatch_get_all_op_names():
        name, _, overload = full_name.removeprefix("aten::").partition(".")
        keys = [has_kernel(full_name, key) for key in ("CPU", "CompositeImplicitAutograd")]
        if full_name.startswith("aten::") and keys == [True, False]:
            own = _operation(name, overload)
            moves_no_bytes = own.is_view or name in ("set_", "is_set_to")
            kernel = partial(own.redispatch, _ON_CPU) if moves_no_bytes else partial(_compute, own)
            aten.impl(own, kernel, "PrivateUse1")
    aten.impl("_copy_from", _copy, "PrivateUse1")
    aten.impl("_has_compatible_shallow_copy_type", lambda *_: True, "PrivateUse1")

    others.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    header = Path(torch.__file__).with_name("include").joinpath("ATen/autocast_mode.h").read_text()
    for kind, entries in re.findall(r"#define AT_FORALL_(\w+)\(_\)((?:.*\\\n)*.*)", header):
        if kind in ("LOWER_PRECISION_FP", "FP32", "FP32_SET_OPT_DTYPE"):
            dtype = torch.float32 if kind.startswith("FP32") else torch.bfloat16
            for own in (_operation(*e) for e in re.findall(r"_\((\w+)(?:, (\w+))?\)", entries)):
                aten.impl(own, partial(_autocast, own, dtype), "AutocastPrivateUse1")
    return [aten, others]


_LIBRARIES = _register()  # Their kernels last as long as they do.
torch.autograd.set_multithreading_enabled(False)
_host_deepcopy = Tensor.__deepcopy__  # It would ask the device for an allocator.
Tensor.__deepcopy__ = lambda x, memo: x.clone() if x.device == DEVICE else _host_deepcopy(x, memo)
