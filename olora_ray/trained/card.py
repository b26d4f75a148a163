"""The model card of an export: how to load and prompt it, how it was trained and how it scored."""

import json
import textwrap
from dataclasses import dataclass
from statistics import fmean

import pandas as pd

from olora_ray.analysis.formats import as_markdown, markdown_text
from olora_ray.backbone.generation import greedy_settings
from olora_ray.backbone.loading import auto_class
from olora_ray.data.prompts import prompt
from olora_ray.domain.evaluation import EXACT
from olora_ray.domain.stage import DEMO_MODELS, ModelSpec
from olora_ray.runs.export_record import RECORD, STATISTICS
from olora_ray.runs.models import ModelInfo
from olora_ray.settings.declarations import StageSettings
from olora_ray.store.files import FORMAT
from olora_ray.store.tables import LIBRARIES, METHOD_COLUMNS, PER_TASK_COLUMNS, SCHEMAS
from olora_ray.studies.lookup import TrainedRun
from olora_ray.trained.outputs import Compression

_ALWAYS = ["lambda1", "lambda2", "rank", "alpha", "learning_rate", "epochs", "batch_size"]
_FACTS = [
    *("run_id", "study", "role", "label", "seed", "model", "model_revision", "init_adapter"),
    *("after_run", "protect"),
    *("data_source", "train_rows", "target_modules", "precision", "prelude", *METHOD_COLUMNS),
    *("method_version", "plugins"),
    *(f"{library}_version" for library in LIBRARIES),
]
_WITHOUT_END = "inputs = {k: row[:, :-1] for k, row in inputs.items()}  # drop the end token"


@dataclass(frozen=True)
class Extras:
    """What an adapter's export has besides the stock files."""

    compression: Compression | None = None
    has_statistics: bool = False
    goes_on: bool = False


def text(
    run: TrainedRun,
    model: ModelInfo,
    base: ModelSpec | None = None,
    rank: int | None = None,
    extras: Extras | None = None,
) -> str:
    """Write the model card.

    Args:
        base: where an adapter's base model is found. None for a merged model.
        rank: that of a LoRA.
    """
    extras = extras or Extras()
    sections = {
        "Use": _use(run, model, base) + (_rank(rank) if rank else ""),
        "Prompts": _prompts(run),
        "Accuracy": _compression(extras.compression) if extras.compression else _accuracy(run),
        "Training": _training(run),
        "Adding tasks": _going_on(extras),
    }
    body = "".join(f"\n## {title}\n\n{content}" for title, content in sections.items() if content)
    return _front_matter(run, merged=base is None) + _opening(run) + body


def _front_matter(run: TrainedRun, *, merged: bool) -> str:
    fields = {
        "library_name": "transformers" if merged else "peft",
        **({} if run.base.is_folder else {"base_model": run.base.source}),
        "tags": [run.method_spec.title.lower(), "continual-learning"],
        "olora_ray_format": FORMAT,
    }
    lines = "".join(f"{key}: {json.dumps(value)}\n" for key, value in fields.items())
    return f"---\n{lines}---\n"


def _opening(run: TrainedRun) -> str:
    model, tasks = markdown_text(run.base.source), markdown_text(", ".join(run.learned))
    earlier = len(run.past.learned)
    is_olora = run.method_spec.published_schedules and not run.method_spec.plugin
    paper = " (Wang et al., 2023, arXiv 2310.14152)" if is_olora else ""
    opening = (
        f"\n# {model} after {earlier + run.position} of {earlier + len(run.row['tasks'])} tasks\n\n"
        f"It learned these {'at once' if run.method_spec.all_at_once else 'in turn'} with "
        f"{run.method_spec.title}{paper}: {tasks}. "
        "The licences of the base model and of the data apply.\n"
    )
    if run.method_spec.needs_task_id:
        opening += (
            f"\n**This is the model for {markdown_text(run.learned[-1])} alone.** The method "
            "answers each task with a model of its own, which `export --position` chooses.\n"
        )
    if run.row["data_source"] == "generated":
        opening += (
            "\n**The tasks are generated stand-ins. This model is of no use on real text.**\n"
        )
    elif run.row["model"] in DEMO_MODELS:
        opening += "\n**The base model is a toy that was never pretrained.**\n"
    return opening


def _use(run: TrainedRun, model: ModelInfo, base: ModelSpec | None) -> str:
    decoder_only, greedy = model.is_decoder_only, greedy_settings(model.skeleton, model.tokenizer)
    kind = auto_class(model.skeleton.config).__name__
    settings = ", ".join(f"{name}={value}" for name, value in greedy.items())
    answer = 'tokens[0, inputs["input_ids"].shape[1] :]' if decoder_only else "tokens[0]"
    lines = [
        "import torch",
        f"from transformers import {kind}, AutoTokenizer, GenerationConfig",
        "",
    ]
    source = "folder"
    if base:
        lines.insert(1, "from peft import PeftModel")
        source = repr(base.source) + ("" if base.is_folder else f", revision={base.revision!r}")
    example = _prompt(run, run.learned[-1])
    example = example.rstrip(" ") if decoder_only and not run.chat_frame else example
    plain = ", add_special_tokens=False" if run.chat_frame else ""
    adds_end = model.tokenizer("a").input_ids[-1] == model.tokenizer.eos_token_id
    lines += [
        'folder = "."  # where this file is',
        "tokenizer = AutoTokenizer.from_pretrained(folder)",
        f"model = {kind}.from_pretrained({source}, dtype=torch.float32, use_kernels=False)",
        f"model.generation_config = GenerationConfig({settings})  # greedy, as it was scored",
        *(["model = PeftModel.from_pretrained(model, folder)"] if base else []),
        "",
        f"prompt = {example!r}",
        f'inputs = tokenizer(prompt, return_tensors="pt"{plain})',
        *([_WITHOUT_END] if decoder_only and not run.chat_frame and adds_end else []),
        f"tokens = model.generate(**inputs, max_new_tokens={run.prompts.max_target_tokens})",
        f"print(tokenizer.decode({answer}, skip_special_tokens=True))",
    ]
    warning = "Do not merge the adapter into 16-bit weights" if base else "Keep the weights in fp32"
    code = "\n".join(["```python", *lines, "```\n"])
    if run.row.get("prompt_length"):
        return code
    return f"{code}\n{warning}: rounding would erase much of what was learned.\n"


def _rank(rank: int) -> str:
    return (
        f"\nEvery adapted layer has rank {rank} and scale 1: `r` and `lora_alpha` are both {rank}. "
        f"A server must allow that rank, as vLLM does with a `--max-lora-rank` of {rank} or more.\n"
    )


def _prompt(run: TrainedRun, task: str) -> str:
    return prompt(run.tasks[task], "TEXT", run.prompts.name_dataset, run.chat_frame)


def _prompts(run: TrainedRun) -> str:
    settings = run.prompts
    cut = {"passage": "the end of their passage", "tail": "their end"}[settings.truncation]
    blocks = [
        f"Put a row in place of `TEXT`. Prompts of more than {settings.max_source_tokens} tokens "
        f"lost {cut}, in training and in scoring."
    ]
    if chats := [name for name in _answered(run) if run.tasks[name].by_turns]:
        form = "a `role: text` line for each turn"
        if run.chat_frame:
            form = "what `tokenizer.apply_chat_template` makes of its turns, each in its role"
        oldest = " A long one lost its oldest turns." if settings.truncation == "passage" else ""
        blocks.append(f"In {markdown_text(', '.join(chats))}, a chat is {form}.{oldest}")
    for name in _answered(run):
        # Indented, since no text can end such a block early.
        template = textwrap.indent(_prompt(run, name), " " * 4)
        blocks.append(f"Task {markdown_text(name)}:\n\n{template}")
    return "\n\n".join(blocks) + "\n"


def _accuracy(run: TrainedRun) -> str:
    columns = {"task": [*_answered(run), "mean"]}
    for split in ("validation", "test"):
        scores = {score["eval_task"]: score for score in run.scores if score["split"] == split}
        own = [scores.get(task) for task in _answered(run)]
        if any(own):
            values = [score["accuracy"] for score in own if score]
            mean = f"{fmean(values):.2f}" if all(own) else "–"
            cells = [f"{score['accuracy']:.2f}" if score else "–" for score in own]
            columns[split] = [*cells, mean]
            columns[f"{split} rows"] = [str(s["examples"]) if s else "–" for s in own] + [""]
    notes = [
        "Percent of greedy answers that have the same words as the label, in any letter case, "
        f"in {run.base.precision} and on one seed."
    ]
    metrics = {task: run.tasks[task].metric for task in _answered(run)}
    if others := [f"{task} ({metric})" for task, metric in metrics.items() if metric != EXACT]:
        notes.append(
            f"These have another metric, from 0 to 100: {markdown_text(', '.join(others))}."
        )
    if not {score["eval_task"] for score in run.scores} >= set(_answered(run)):
        notes.append("A dash stands for a score that was not measured.")
    if "validation" in columns:
        notes.append("A run that was picked by its validation scores will do worse on new rows.")
    return f"{as_markdown(pd.DataFrame(columns))}\n{' '.join(notes)}\n"


def _compression(done: Compression) -> str:
    how = "the tasks' statistics" if done.is_weighted else "the size of the updates alone"
    return (
        f"The adapter was compressed from rank {done.whole_rank} to {done.rank}, by {how}. These "
        "are its scores from 0 to 100, on one seed, wherever a task's rows were at hand.\n\n"
        + as_markdown(pd.DataFrame(done.rows()))
    )


def _going_on(extras: Extras) -> str:
    if not extras.goes_on:
        return ""
    text = (
        "`olora-ray train --after FOLDER --data NEW_TASKS --tasks NAME` teaches it more, with none "
        f"of the old rows. It reads how this run ended from `{RECORD}`.\n"
    )
    if extras.has_statistics:
        text += (
            f"\n**`{STATISTICS}` is derived from the training text.** It holds second moments of "
            "the model's states and gradients on some rows of each task. They are no rows, but may "
            "reveal which words those had, so share them only where the text may go. Answering "
            "does not need them.\n"
        )
    return text


def _training(run: TrainedRun) -> str:
    used = filter(run.row.get, PER_TASK_COLUMNS)
    settings = {name: run.row[name][: run.position] for name in used}
    schedule = {"task": run.own_tasks} | {
        name: list(map(_shown, values))
        for name, values in settings.items()
        if name in _ALWAYS or set(values) != {getattr(StageSettings(), name)}
    }
    names = [*_FACTS, *(name for name in run.row if name not in SCHEMAS["runs"].names)]
    facts = [(name, _shown(run.row[name])) for name in names if run.row.get(name) not in (None, [])]
    tables = pd.DataFrame(schedule), pd.DataFrame(facts, columns=["column of runs", "value"])
    return "\n".join(map(as_markdown, tables))


def _answered(run: TrainedRun) -> list[str]:
    """List the tasks that the exported model can answer."""
    return run.learned[-1:] if run.method_spec.needs_task_id else run.learned


def _shown(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_shown, value))
    if value is None:
        return "–"
    return f"{value:g}" if isinstance(value, float) else str(value)
