"""Counts of what a piece of work asks of a device. Unlike seconds, they are the same anywhere."""

import weakref
from collections import Counter
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_ATEN = torch.ops.aten
_FREE = {_ATEN.empty, _ATEN.empty_like, _ATEN.empty_strided, _ATEN.new_empty, _ATEN._unsafe_view}
_READS = {_ATEN._local_scalar_dense, _ATEN.nonzero, _ATEN.equal, _ATEN.masked_select}


class Counts(TorchDispatchMode):
    """Counts the work inside its `with` block. Views and bare allocations are no operations."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.operations = Counter[str]()
        self.synchronisations = 0
        """How often the host read a result, and so would have waited for the device."""
        self.bytes = self.peak_bytes = 0
        """The bytes of the tensors that were made inside the block and are still alive."""
        self._device = device
        self._live: dict[int, weakref.ref[Any]] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        read, made = (self._own(part) for part in ((args, kwargs), result))
        if (read or made) and func.namespace == "aten" and not func.is_view:
            to_host = func.overloadpacket in (_ATEN._to_copy, _ATEN.copy_) and read and not made
            if to_host or func.overloadpacket in _READS:
                self.synchronisations += 1
            if func.overloadpacket not in _FREE:
                self.operations[func.overloadpacket.__name__] += 1
        given = {id(tensor.untyped_storage()) for tensor in read}
        for storage in (tensor.untyped_storage() for tensor in made):
            if (key := id(storage)) not in given and key not in self._live:
                self._note(key, storage)
        return result

    def _own(self, values: Any) -> list[Tensor]:
        tensors = (leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor))
        return [tensor for tensor in tensors if tensor.device.type == self._device.type]

    def _note(self, key: int, storage: Any) -> None:
        def freed(_: object, size: int = storage.nbytes()) -> None:
            self.bytes -= size
            del self._live[key]

        self._live[key] = weakref.ref(storage, freed)
        self.bytes += storage.nbytes()
        self.peak_bytes = max(self.peak_bytes, self.bytes)
