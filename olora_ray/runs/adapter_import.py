"""Read a user's PEFT LoRA as the state of a stage that comes before the first task."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import torch
from peft.utils.other import get_pattern_key
from pydantic import BaseModel, Field
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import pad

from olora_ray.backbone.layers import projections
from olora_ray.methods.base import State
from olora_ray.settings.declarations import StageSettings
from olora_ray.utils.errors import InputError, quote
from olora_ray.utils.yaml_files import validate

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"

# The O-LoRA authors' fork keeps the last task's factors apart, if `save_loranew` is set.
FACTOR = re.compile(r"base_model\.model\.(.+)\.lora(new)?_(?:embedding_)?([AB])(?:\.weight)?")
# With a LoRA on the embeddings or the head, PEFT saves their frozen weights too.
_FROZEN = re.compile(r"base_model\.model\.(.+?)(?:\.base_layer)?\.(weight|bias)")
# With any of these, the adapted model is no longer W + scale · B·A.
_NOT_PLAIN = (
    *("use_dora", "lora_bias", "modules_to_save", "layer_replication", "target_parameters"),
    *("trainable_token_indices", "alora_invocation_tokens", "use_qalora", "use_bdlora"),
    *("arrow_config", "kasa_config", "monteclora_config"),
)
# Other initialisations, such as PiSSA, also change the base weights, which the adapter lacks.
_PLAIN_STARTS = (True, False, "gaussian", "eva", "orthogonal", "mica", "nora")
_MERGE = "Merge this adapter into its model with PEFT, and pass that as --model."

_Rank = Annotated[int, Field(ge=1, strict=True)]
_Alpha = Annotated[float, Field(strict=True, allow_inf_nan=False)]

BaseWeights = Callable[[str, tuple[int, ...]], Iterable[Tensor]]
"""Given a weight's name and shape, it reads what the base model may hold for it."""


class _Scaling(BaseModel):
    """The part of PEFT's config that says what a projection's factors are multiplied by."""

    r: _Rank = 8
    lora_alpha: _Alpha = 8
    use_rslora: bool = False
    rank_pattern: dict[re.Pattern[str], _Rank] = {}
    alpha_pattern: dict[re.Pattern[str], _Alpha] = {}
    r_sum: Annotated[int, Field(ge=0, strict=True)] = 0
    """In the O-LoRA authors' fork: the rank of all tasks together, each at the scale of `r`."""
    save_loranew: bool = False

    def total_rank(self, name: str) -> int:
        own = self.rank_and_scale(name)[0]
        return self.r_sum + own if self.save_loranew else self.r_sum or own

    def rank_and_scale(self, name: str) -> tuple[int, float]:
        """Return a projection's rank and scale."""
        ranks = {key.pattern: rank for key, rank in self.rank_pattern.items()}
        alphas = {key.pattern: alpha for key, alpha in self.alpha_pattern.items()}
        rank = ranks.get(get_pattern_key(ranks, name), self.r)
        alpha = alphas.get(get_pattern_key(alphas, name), self.lora_alpha)
        return rank, alpha / (rank**0.5 if self.use_rslora else rank)


def read_adapter(
    folder: Path,
    network: Any,
    target_modules: Sequence[str] = StageSettings().target_modules,
    base_weights: BaseWeights = lambda name, shape: (),
) -> State:
    """Read the adapter that PEFT saved in `folder`, in fp32.

    `A` stays as it is, since the penalty reads it. Differences in scale go into `B`.

    Args:
        network: the model that the adapter must fit. Its weights are not read.
        target_modules: the layers that the run adapts. The penalty stacks their factors, so all of
            them get the same rank, padded with zeros where the adapter has less or nothing.
        base_weights: needed only if the adapter holds a copy of the embeddings or the head.
    """
    config = _read_config(folder)
    given = {key: config[key] for key in _Scaling.model_fields if config.get(key) is not None}
    scaling = validate(_Scaling, given, str(folder / CONFIG))
    layers = projections(network)
    factors = _read_factors(folder / WEIGHTS, network, base_weights)
    for name, pair in factors.items():
        _check_fit(folder, name, pair, widths_of(network, name), scaling.total_rank(name))
    _check_base_name(folder, config, network)

    scale = max((scaling.rank_and_scale(name)[1] for name in factors), key=abs) or 1.0
    pairs = {
        name: (pair["A"], pair["B"] * (scaling.rank_and_scale(name)[1] / scale))
        for name, pair in factors.items()
    }
    targets = projections(network, target_modules)
    rank = max((len(pairs[name][0]) for name in targets if name in pairs), default=1)
    for name in targets:
        outputs, inputs = layers[name].out_features, layers[name].in_features
        a, b = pairs.get(name, (torch.zeros(0, inputs), torch.zeros(outputs, 0)))
        pairs[name] = pad(a, (0, 0, 0, rank - len(a))), pad(b, (0, rank - len(a)))
    state = {"scale": torch.tensor([scale])}
    for name, (a, b) in sorted(pairs.items()):
        state[f"{name}.lora_A"], state[f"{name}.lora_B"] = a, b
    return state


def _read_config(folder: Path) -> dict[str, Any]:
    path = folder / CONFIG
    if not path.is_file():
        raise InputError(
            f"--init-adapter: {folder} is not a folder with an {CONFIG}.\n"
            "Give the folder that PEFT's save_pretrained wrote."
        )
    try:
        config = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as JSON: {error}") from None
    if not isinstance(config, dict):
        raise InputError(f"{path} holds {quote(config)}, but it must be a JSON object.")
    plain = {
        "peft_type": config.get("peft_type") == "LORA",
        "bias": config.get("bias", "none") == "none",
        "init_lora_weights": config.get("init_lora_weights", True) in _PLAIN_STARTS,
        **{key: not config.get(key) for key in _NOT_PLAIN},
    }
    for key, is_plain in plain.items():
        if not is_plain:
            raise InputError(
                f"{path}: {key} is {quote(config.get(key))}, but --init-adapter takes only a "
                f"plain LoRA, which adds B·A to linear layers and changes nothing else.\n{_MERGE}"
            )
    return config


def _read_factors(
    path: Path, network: Any, base_weights: BaseWeights
) -> dict[str, dict[str, Tensor]]:
    if not path.is_file():
        raise InputError(
            f"--init-adapter: {path.parent} has no {WEIGHTS}.\n"
            "A .bin file is a pickle and is never read. If you trust it, convert it there:\n"
            'python -c "import torch, safetensors.torch as s; '
            f"s.save_file(torch.load('adapter_model.bin', 'cpu'), '{WEIGHTS}')\""
        )
    try:
        tensors = load_file(path)
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path} cannot be read as safetensors: {error}") from None
    factors: dict[str, dict[str, Tensor]] = {}
    for key, tensor in sorted(tensors.items()):
        if not (found := FACTOR.fullmatch(key)):
            if name := _embedding_or_head(key, network):
                _check_is_unchanged(path, name, tensor, base_weights)
                continue
            raise InputError(
                f"{path} holds {quote(key)}, but a plain LoRA holds only the lora_A and lora_B "
                f"weights of linear layers.\n{_MERGE}"
            )
        if not (tensor.is_floating_point() and tensor.float().isfinite().all()):
            raise InputError(f"{path}: {key} must hold finite floating-point numbers only.")
        pair = factors.setdefault(_own_name(network, found[1]), {})
        side = found[3]
        parts = [pair[side], tensor.float()] if side in pair else [tensor.float()]
        try:
            pair[side] = torch.cat(parts, dim="AB".index(side))
        except (RuntimeError, IndexError) as error:
            raise InputError(f"{path}: {key} has the wrong shape: {error}") from None
    if not factors:
        raise InputError(f"{path} holds no weights.")
    return factors


def _own_name(network: Any, name: str) -> str:
    """Return our name for a layer.

    An adapter for the headless model lacks the first part. One for a model that also takes images
    may have a part more than its text model has, or have two parts swapped.
    """
    spellings = (
        name,
        f"{network.base_model_prefix}.{name}",
        name.replace("language_model.", "", 1),
        name.replace("language_model.model.", "model.language_model.", 1),
    )
    return next((one for one in spellings if widths_of(network, one)), name)


def widths_of(network: Any, name: str) -> tuple[int, int] | None:
    """Return the widths of a layer's outputs and inputs, or None if it cannot be adapted.

    An embedding counts as a linear layer that takes a token as a one-hot row.
    """
    try:
        layer = network.get_submodule(name)
    except AttributeError:
        return None
    if isinstance(layer, nn.Embedding):
        return layer.embedding_dim, layer.num_embeddings
    return (layer.out_features, layer.in_features) if isinstance(layer, nn.Linear) else None


def _embedding_or_head(key: str, network: Any) -> str | None:
    """Return our name for a saved weight of the embeddings or the head, and None for any other."""
    found = _FROZEN.fullmatch(key)
    if not (found and widths_of(network, name := _own_name(network, found[1]))):
        return None
    layer = network.get_submodule(name)
    is_end = isinstance(layer, nn.Embedding) or layer is network.get_output_embeddings()
    return f"{name}.{found[2]}" if is_end else None


def _check_is_unchanged(path: Path, name: str, copy: Tensor, base_weights: BaseWeights) -> None:
    """Refuse a copy of a weight that is not the model's own. It may be rounded to 16 bits."""
    for own in base_weights(name, tuple(copy.shape)):
        types = own.dtype, torch.bfloat16, torch.float16
        if any(torch.equal(own.to(dtype).to(copy.dtype), copy) for dtype in types):
            return
    raise InputError(
        f"{path} holds a {name} that is not the model's, so it was trained or resized. But "
        f"--init-adapter takes only a LoRA, and would drop it.\n{_MERGE}"
    )


def _check_fit(
    folder: Path, name: str, pair: dict[str, Tensor], widths: tuple[int, int] | None, rank: int
) -> None:
    hint = "Pass the model that the adapter was trained on as --model."
    if widths is None:
        raise InputError(
            f"{folder / WEIGHTS} adapts {quote(name)}, but the model has no such linear layer.\n"
            f"{hint}"
        )
    for side, shape in {"A": (rank, widths[1]), "B": (widths[0], rank)}.items():
        if side not in pair:
            raise InputError(f"{folder / WEIGHTS} has no lora_{side} for {name}.")
        if pair[side].shape != shape:
            raise InputError(
                f"{folder / WEIGHTS}: lora_{side} of {name} has shape {tuple(pair[side].shape)}, "
                f"but the model and rank {rank} from {CONFIG} need {shape}.\n{hint}"
            )


def _check_base_name(folder: Path, config: dict[str, Any], network: Any) -> None:
    """Refuse an adapter that names another base model, since shapes cannot tell T5 from FLAN-T5.

    A folder's name says nothing of the model in it, so only a Hub model is compared.
    """
    theirs, ours = str(config.get("base_model_name_or_path") or ""), network.name_or_path
    if not (theirs and ours) or Path(ours).is_dir():
        return
    # The Hub's cache has paths such as models--google-t5--t5-large/snapshots/….
    if Path(ours).name.casefold() not in re.split(r"[/\\]|--", theirs.casefold()):
        raise InputError(
            f"{folder / CONFIG}: base_model_name_or_path is {quote(theirs)}, but the model is "
            f"{ours}, and an adapter fits only the weights that it was trained on.\n"
            f'Give that model as --model. If the two are the same, write "{ours}" there.'
        )
