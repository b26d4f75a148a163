"""`fetch`: fill the caches with all that a study with these flags would download."""

import logging
import os
from dataclasses import replace
from pathlib import Path

from huggingface_hub import constants, snapshot_download

from olora_ray.execution.ray.cluster import open_cluster
from olora_ray.plugins.loading import named_and_installed
from olora_ray.runs.planner import Planner
from olora_ray.runs.run import Run
from olora_ray.studies.arguments import StudyArguments, listed
from olora_ray.studies.inputs import RunOptions, on_an_order
from olora_ray.utils.cache import cache_folder
from olora_ray.utils.errors import StudyError

_WEIGHTS = ["model*.safetensors", "model.safetensors.index.json", "generation_config.json"]

log = logging.getLogger(__name__)


def fetch(arguments: StudyArguments) -> None:
    if not (arguments.preset or os.environ.get("OLORA_RAY_PRESET")):
        arguments = replace(arguments, preset="paper")  # A log-in node has no GPU to go by.
    with named_and_installed(listed(arguments.plugins)), open_cluster() as cluster:
        options = RunOptions.of(on_an_order(arguments), cluster)
        planner = Planner("fetch", options.files, options.datasets(), lambda: "fp32")
        models, orders = dict[str, str](), options.orders()
        for order in orders:
            settings = options.settings(order)
            # A plan reads every row, configuration and tokenizer.
            planner.plan(Run(order, 1, settings, "train", "", options.splits(orders)))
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
