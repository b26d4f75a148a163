"""`export`: check that stock code can stand for a run, and write it whole or not at all."""

import shutil
import tempfile
from pathlib import Path

from olora_ray.studies.arguments import ExportArguments
from olora_ray.studies.lookup import TrainedRun, chosen_run
from olora_ray.studies.plugin_checks import with_plugins
from olora_ray.trained.outputs import Export
from olora_ray.utils.errors import InputError


@with_plugins
def export(arguments: ExportArguments) -> Export:
    """Write a run's model into a new or empty folder, as a PEFT adapter or a merged model."""
    if "://" in str(arguments.to):
        raise InputError(f"--to is {arguments.to}, but it must be a folder on this machine.")
    trained = chosen_run(arguments)
    folder = Path(arguments.to).expanduser()
    _check_form(trained, arguments.merged)
    _check_additions(trained, arguments)
    compression = None
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"--to: {folder} is in use. Give a new or empty folder.")
        folder.mkdir(parents=True, exist_ok=True)
        from olora_ray.trained.writers import write_adapter, write_merged  # It imports torch.

        # Whatever goes wrong, the folder stays empty and the same command can be tried again.
        with tempfile.TemporaryDirectory(dir=folder, prefix=".") as draft:
            if arguments.merged:
                write_merged(trained, Path(draft))
            else:
                compression = write_adapter(
                    trained, Path(draft), arguments.rank, with_statistics=arguments.statistics
                )
            for path in Path(draft).glob("*.safetensors"):  # Only their owner could read them.
                shutil.copymode(Path(draft, "README.md"), path)
            for path in sorted(Path(draft).iterdir()):
                path.rename(folder / path.name)
    except OSError as error:
        raise InputError(f"--to: {folder} cannot be written: {error.strerror or error}.") from None
    return Export(
        folder, trained.id, trained.position, arguments.merged, trained.row["study"], compression
    )


def _check_form(trained: TrainedRun, merged: bool) -> None:
    """Refuse a run that cannot be written in the form that was asked for."""
    row = trained.row
    name = f"run {trained.id} of {trained.method_spec.title}"
    obstacles = {
        "picks its prompts row by row": row.get("pool_size"),
        "picks its adapters row by row": trained.method_spec.routes,
        "has layers of its own": trained.method_spec.own_layers,
        "only looks up demonstrations": row.get("memory_use") == "demonstrations",
    }
    for obstacle, holds in obstacles.items():
        if holds:
            raise InputError(
                f"{name} {obstacle}, so no stock model can stand for it.\n"
                "`olora-ray predict` answers rows with it."
            )
    if merged and row.get("prompt_length"):
        raise InputError(f"--merged: {name} is a soft prompt, which weights cannot take in.")
    if not merged and row.get("trainable") == "full":
        raise InputError(f"{name} trained all weights, so it has no adapter. Add --merged.")


def _check_additions(trained: TrainedRun, arguments: ExportArguments) -> None:
    """Refuse `--statistics` and `--rank` for anything but a LoRA that answers all tasks."""
    asked = {"--statistics": arguments.statistics, "--rank": arguments.rank}
    for flag in (flag for flag, value in asked.items() if value):
        if arguments.merged:
            raise InputError(f"{flag} belongs to an adapter, so it is not allowed with --merged.")
        if not trained.settings.has_one_lora:
            raise InputError(
                f"{flag} is for a LoRA that learns its tasks in turn and answers them all, which "
                f"run {trained.id} of {trained.method_spec.title} is not.\nLeave it out."
            )
