"""Every hash that names something in a store is composed here.

Stores find their stages, runs and studies by these names, so no function here may ever return
another value for the same input. Each spells out what it hashes: no class name, field order or
`repr` of ours goes into a hash, and so renaming code renames nothing. tests/formats/ids.json pins
the results.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from olora_ray.settings.declarations import PER_TASK, STAGE, StageSettings, StatisticsSettings

NamedSettings = dict[str, Any]
"""The settings that go into a study's name, as `named_settings` returns them."""


def digest(*parts: object) -> str:
    """Hash JSON-like values into a stable 80-bit name."""
    text = json.dumps(parts, sort_keys=True, allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def seed_of(*parts: object) -> int:
    """Derive a seed from `parts` alone, never from what the process did before."""
    return int(digest(*parts)[:15], 16)


# Files and data


def checksum_of(content: bytes) -> str:
    """Name a file of weights or statistics by its bytes."""
    return hashlib.sha256(content).hexdigest()[:32]


def model_folder_revision(sha256_by_file: Mapping[str, str]) -> str:
    return digest(sha256_by_file)


def demo_model_revision(name: str, version: int) -> str:
    return digest(name, version)


def plugin_version(code_of_modules: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(sorted(code_of_modules)).encode()).hexdigest()[:12]


TASK_KEYS = (
    *("name", "family", "instruction", "options", "lists_options", "passage", "named"),
    *("shown_as", "permutation", "metric", "text_columns", "label_column", "cells"),
)
"""The keys that the record of every task has. Any other key is left out while it is empty."""


def task_id(record: Mapping[str, Any]) -> str:
    return digest(record)


def data_id(task_id: str, rows: Iterable[Sequence[Any]]) -> str:
    """Name rows by their text, as no model has tokenised it yet."""
    content = hashlib.sha256()
    for row in rows:
        content.update(json.dumps(row).encode())
    return digest(task_id, content.hexdigest())[:12]


def examples_id(
    row_ids: Sequence[int],
    sequences: Sequence[Any],
    answers: Sequence[str],
    options: Sequence[str],
    other_answers: Sequence[Sequence[str]],
) -> str:
    """Name tokenised rows by their content. `sequences` are all sources, then all targets."""
    content = hashlib.sha256()
    for tokens in sequences:
        content.update(np.asarray(tokens, "<i4").tobytes())
    lengths = list(map(len, sequences))
    optional = [other_answers] if other_answers else []
    return digest(row_ids, lengths, content.hexdigest(), answers, options, *optional)


# Stages and runs


def root_id(
    *,
    model_revision: str,
    precision: str,
    method: str,
    method_version: int,
    adapter_checksum: str,
    helper_revisions: Iterable[str],
    plugin_tag: str,
) -> str:
    """Name the untrained model, which is the parent of a run's first stage."""
    start = model_revision, precision, method, method_version, adapter_checksum
    return digest(*start, *helper_revisions, *_if_any(plugin_tag))


_STAGE_DEFAULTS = asdict(StageSettings())


def stage_id(
    *,
    parent_id: str,
    task: str,
    rows_id: str,
    seed: int,
    settings: StageSettings,
    plugin_tag: str,
    protection: Sequence[str] = (),
) -> str:
    """Name a stage. Settings at their defaults are left out, so a new setting renames none.

    Args:
        protection: how the statistics that it reads differ from those of the stages before it.
    """
    values = asdict(settings)
    changed = {name: value for name, value in values.items() if value != _STAGE_DEFAULTS[name]}
    return digest(
        parent_id, task, rows_id, seed, changed, *_if_any(plugin_tag), *_if_any(protection)
    )


def evaluation_id(
    *,
    task: str,
    split: str,
    rows_id: str,
    scoring: str,
    max_new_tokens: int,
    metric: tuple[str, str, Sequence[tuple[str, Any]]] | None,
    revision: int,
    unicode: bool = False,
) -> str:
    """Name a way to score some rows. `metric` is (name, plug-in tag, settings), unless exact."""
    optional = *_if_any(metric), *_if_any(revision), *(["unicode"] if unicode else [])
    return digest(task, split, rows_id, scoring, max_new_tokens, *optional)


def statistics_id(settings: StatisticsSettings) -> str:
    damping = [settings.damping] if settings.damping else []
    return digest(settings.target_modules, settings.rows, settings.rank, *damping)


def foresight_id(holders: Sequence[str], settings: StatisticsSettings) -> str:
    return digest(holders, statistics_id(settings))


def protected_id(root: str, rows_id: str) -> str:
    """Name a task of the setting `protect`, as measured on the model that a run starts from."""
    return digest("protect", root, rows_id)


def past_id(record: Mapping[str, Any]) -> str:
    return digest(record)


def root_in_precision(root: str, precision: str) -> str:
    """Name the model of an earlier run, as it answers in another precision than it trained in."""
    return digest(root, precision)


def export_id(record: Mapping[str, Any], *part: int) -> str:
    """Name the model of an export, or with `part` one set of its statistics."""
    return digest(record, *part)


def run_id(
    *,
    study: str,
    role: str,
    label: str,
    order: str,
    until: int | None,
    twin_id: str | None,
    last_stage_id: str,
    evaluation_ids: Sequence[str],
) -> str:
    return digest(study, role, label, order, until, twin_id, last_stage_id, evaluation_ids)


def run_content_id(checksums: Sequence[str], error: str | None) -> str:
    """Name what a run led to, so that its table rows are rewritten if it is trained anew."""
    return digest(checksums, error)


def timing_id(model_revision: str, precision: str, method: str) -> str:
    return digest(model_revision, precision, method)


def _if_any(value: object) -> list[object]:
    return [value] if value else []


# Studies
#
# A study's automatic name hashes a fingerprint: the text of a Python literal that holds its
# settings and its search space or plan.


class Spelled(str):
    """Text that appears in a fingerprint exactly as it is, with no quotes around it."""

    def __repr__(self) -> str:
        return str(self)


SpelledRanges = Mapping[str, Spelled]
"""The dimensions of a search space, each with its spelled range."""


def spell_span(low: float, high: float, log: bool, zero: bool, whole: bool) -> Spelled:
    return Spelled(f"Span(low={low!r}, high={high!r}, log={log}, zero={zero}, whole={whole})")


def spell_choice(values: tuple[Any, ...]) -> Spelled:
    return Spelled(f"Choice(values={values!r})")


def spell_objective(pareto: bool, rank_cost: float) -> Spelled:
    return Spelled(f"Objective(pareto={pareto}, rank_cost={rank_cost!r})")


def spell_variant(label: str, changes: dict[str, Any], matches_norms: bool) -> Spelled:
    return Spelled(f"Variant(label={label!r}, changes={changes!r}, matches_norms={matches_norms})")


_ALWAYS_NAMED = (
    *("lambda1", "lambda2", "rank", "alpha", "learning_rate", "epochs", "batch_size", "dropout"),
    *("lora_dropout", "max_grad_norm", "constraint", "penalty", "factor", "subspace_rank"),
    "update_norm",
)
"""The per-task settings that a fingerprint lists even where they only repeat their default."""
_STAGE_NAMES = (
    *("trainable", "replay_share", "fisher_rows", "temperature", "prompt_length", "pool_size"),
    *("top_k", "generation_weight", "reduction", "fusion_epochs", "fusion_rate", "experts"),
    *("router_rank", "capacity", "skills", "memory_rows", "memory_use", "retrieval"),
    *("demonstrations", "statistics_rows", "statistics_rank"),
)
_RUN_NAMES = (
    *("encoder", "extractor", "model", "target_modules", "precision", "train_rows"),
    *("max_source_tokens", "max_target_tokens", "truncation", "name_dataset", "prelude"),
    *("chat_template", "validation_rows", "test_rows", "matrix", "scoring", "drift", "forecast"),
    *("watch", "watch_rows"),
)


def named_settings(values: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Choose and sort the settings that go into a study's name.

    Settings at their defaults are left out, so a new setting renames no study and needs no entry
    here. Settings that are not listed above follow those that are, as they were registered.
    """

    def is_default(name: str) -> bool:
        if name in PER_TASK and name not in _ALWAYS_NAMED:
            return set(values[name]) == set(defaults[name])
        return bool(values[name] == defaults[name])

    per_task = *_ALWAYS_NAMED, "projection", "energy", *PER_TASK
    of_stage = *_STAGE_NAMES, *(name for name in STAGE if name not in _RUN_NAMES)
    names = dict.fromkeys([*per_task, "method", *of_stage, *_RUN_NAMES, *values])
    return {name: values[name] for name in names if name in values and not is_default(name)}


def train_fingerprint(settings_by_order: list[NamedSettings]) -> str:
    return repr((settings_by_order,))


def ablation_fingerprint(settings_by_order: list[NamedSettings], variants: list[Spelled]) -> str:
    return repr((settings_by_order, tuple(variants)))


def search_fingerprint(
    strategy: str,
    spaces: Sequence[tuple[object, ...]],
    *,
    seeds: Sequence[int],
    objective: Spelled,
    match: str,
    keep_share: float,
    cells: str | None,
) -> str:
    """Spell a search for schedules.

    Args:
        spaces: for each search, (settings, ranges), or a (kind, settings, ranges) for each kind.
    """
    searches = [(*space, list(seeds), objective, match, keep_share) for space in spaces]
    return repr((strategy, searches, *_if_any(cells)))


def order_search_fingerprint(
    strategy: str, settings: NamedSettings, ranges: SpelledRanges, seeds: Sequence[int], trials: int
) -> str:
    """Spell a search that chooses the order of the tasks."""
    return repr((strategy, (settings, ranges, list(seeds), trials)))


def study_name(
    *,
    command: str,
    order_numbers: Sequence[str],
    tasks: Sequence[str],
    fingerprint: str,
    data_source: str,
    adapter: str | None,
    plugin_tags: Sequence[str],
    hash_tasks: bool = True,
) -> str:
    """Make the name that a study gets without `--study`.

    Args:
        command: for `ablate`, followed by a hyphen and the plan's name.
        order_numbers: those of its built-in orders. Without any, the name goes by `tasks`.
        hash_tasks: False gives the name of the first release, which left the tasks out.
    """
    subject = f"order{'-'.join(order_numbers)}" if order_numbers else f"{len(tasks)}tasks"
    start = re.sub(r"[^\w.-]", "_", f"{command}-{subject}-")
    parts = fingerprint, data_source, str(adapter), *plugin_tags
    if order_numbers or not hash_tasks:
        return start + digest(*parts)[:6]
    return start + digest(*parts, tasks)[:8]


def study_name_for_folder(name: str, data_folder: str) -> str:
    """Make the name of a study whose usual name belongs to one on other rows."""
    return f"{name}-{digest(data_folder)[:4]}"


def ranges_id(ranges_by_search: Sequence[SpelledRanges]) -> str:
    """Name the search spaces of a study, for the record that tells it from other studies."""
    return digest([repr(ranges) for ranges in ranges_by_search])[:8]


def kind_id(settings: NamedSettings) -> str:
    """Name the fixed settings of one kind of constraint, for the same record."""
    return digest(settings)[:8]


def proposals_name(
    baseline_stage_ids: Sequence[Sequence[str]],
    ranges: SpelledRanges,
    objective: Spelled,
    match: str,
) -> str:
    """Name the file in which a `joint` search keeps what it has proposed."""
    return "trials-" + digest(baseline_stage_ids, repr([ranges, objective, match]))
