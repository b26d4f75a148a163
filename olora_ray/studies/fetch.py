"""`fetch`: fill the caches with all that a study with these flags would download."""

import logging
import os
from dataclasses import replace
from pathlib import Path

from huggingface_hub import constants, snapshot_download

from olora_ray.execution.opening import open_backend
from olora_ray.runs.planner import Planner
from olora_ray.runs.run import Run
from olora_ray.studies.arguments import InputArguments, StudyArguments
from olora_ray.studies.inputs import Inputs
from olora_ray.studies.orders import OrderChoice
from olora_ray.studies.plugin_checks import with_plugins
from olora_ray.utils.cache import cache_folder
from olora_ray.utils.errors import StudyError

_WEIGHTS = ["model*.safetensors", "model.safetensors.index.json", "generation_config.json"]

log = logging.getLogger(__name__)


@with_plugins
def fetch(arguments: InputArguments) -> None:
    """Download the rows, tokenizers and weights that a study with these arguments would need."""
    # The preset cannot be chosen by the hardware, since a log-in node has no GPU.
    preset = arguments.preset or (None if os.environ.get("OLORA_RAY_PRESET") else "paper")
    with open_backend() as backend:
        study = replace(StudyArguments(**vars(arguments)), preset=preset, dry_run=True)
        inputs = Inputs.of(study, backend)
        planner = Planner("fetch", inputs.files, inputs.datasets, backend)
        models = dict[str, str]()
        orders = inputs.orders(OrderChoice.whole_benchmark(arguments.benchmark))
        for order in orders:
            settings = inputs.settings(order)
            # Planning a run reads every row, configuration and tokenizer.
            planner.plan(Run(order, 1, settings, "train", "", inputs.splits(orders, settings)))
            own = planner.model(settings.model), *planner.helpers(settings).values()
            models |= {model.name: model.revision for model in own if not model.folder}
    planner.datasets.describe()
    for name, revision in models.items():
        _download_weights(name, revision)
    log.info("Nodes that see %s and %s need no network.", cache_folder(), constants.HF_HOME)


def _download_weights(name: str, revision: str) -> None:
    log.info("Fetching the weights of %s.", name)
    try:
        folder = snapshot_download(name, revision=revision, allow_patterns=_WEIGHTS)
    except OSError as error:
        raise StudyError(f"{name} could not be downloaded: {error}") from None
    if not any(Path(folder).glob("*.safetensors")):
        raise StudyError(
            f"no .safetensors file of {name} could be had, and pickled weights are not read.\n"
            "Unset HF_HUB_OFFLINE, or save it with `save_pretrained` and give --model the folder."
        )
