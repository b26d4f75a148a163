"""How much `protect=[alpaca]` keeps of an instruction-tuned model's general ability.

The loss on Alpaca is measured with stock transformers and PEFT, on rows that `protect` never saw.
"""

import json
from pathlib import Path

import pandas as pd
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.later.bench import KFAC, Bench, final_scores, show, with_interval
from olora_ray.backbone.loading import quiet_loading
from olora_ray.data.benchmarks.general import General
from olora_ray.data.tasks import Row

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TASKS = ["SST-2", "agnews", "dbpedia"]
SETTINGS = KFAC | {"chat_template": True, "train_rows": 128, "statistics_rows": 64}
SETTINGS |= {"max_source_tokens": 192, "validation_rows": 1, "test_rows": 100}
HELD_OUT, MOST_TOKENS = 64, 192


@torch.no_grad()
def loss_on(rows: list[Row], adapter: Path | None = None) -> float:
    """Return the mean loss of the answers' tokens, in nats."""
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    with quiet_loading():
        model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    if adapter:
        model = PeftModel.from_pretrained(model, adapter).merge_and_unload()
    total = count = 0.0
    for row in rows:
        turn = [{"role": "user", "content": row.text}]
        text = tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
        prompt, answer = tokenizer([text, row.label], add_special_tokens=False).input_ids
        answer = [*answer, tokenizer.eos_token_id][:MOST_TOKENS]
        tokens, labels = torch.tensor([prompt + answer]), [[-100] * len(prompt) + answer]
        total += len(answer) * model(input_ids=tokens, labels=torch.tensor(labels)).loss.item()
        count += len(answer)
    return total / count


def run(bench: Bench) -> None:
    alpaca = General(bench.general).rows("alpaca", "train")
    held_out, general = alpaca[:HELD_OUT], bench.work / "general"
    general.mkdir(parents=True, exist_ok=True)
    rest = [
        {"instruction": row.text, "input": "", "output": row.label} for row in alpaca[HELD_OUT:]
    ]
    (general / "alpaca.json").write_text(json.dumps(rest))
    print(f"The loss of {MODEL} is {(before := loss_on(held_out)):.3f}.\n")
    rows = []
    for seed in bench.seeds:
        for protect in ([], ["alpaca"]):
            given = {"model": MODEL, "general": general, "seed": seed}
            study = bench.train(TASKS, SETTINGS | {"protect": protect}, **given)
            learned = study.results.matrices[study.run_ids[0], "test"][1:].diagonal()
            rows.append(
                {"seed": seed, "protect": bool(protect)}
                | {"rise in loss": loss_on(held_out, bench.export(study).folder) - before}
                | {"learning": learned.mean(), "average": final_scores(study, "test").mean()}
            )
    table = pd.DataFrame(rows)
    show(table, ".3f")
    show(table.drop(columns="seed").groupby("protect").mean(), ".3f")
    learning = table.pivot(index="seed", columns="protect", values="learning")
    print("Learning, with minus without:", with_interval(learning[True] - learning[False]))
