"""Compare a study's stored answers with those of stock transformers and PEFT."""

import pytest
import torch
from peft import PeftModel
from transformers import AutoConfig, AutoTokenizer

from olora_ray.backbone.loading import auto_class
from olora_ray.data.prompts import prompt
from olora_ray.data.sources import open_source

LIMIT = 6
TEMPLATE = "{% for m in messages %}<{{ m.role }}>{{ m.content }}</s>{% endfor %}<assistant>\n"


def stock(folder):
    return auto_class(AutoConfig.from_pretrained(folder)).from_pretrained(folder).eval()


@torch.no_grad()
def stock_answers(network, tokenizer, lab, chat=False):
    """The loss and the greedy text of each test row, one at a time."""
    source, end = open_source(lab.data), tokenizer.eos_token_id
    for row in source.rows("q", "test"):
        text = prompt(source.task("q"), row.text)
        if chat:
            turn = [{"role": "user", "content": text.removesuffix("\nAnswer:")}]
            text = tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
        if network.config.is_encoder_decoder:
            asked = whole = tokenizer(text).input_ids
            labels, start = tokenizer(text_target=row.label).input_ids, 1
        else:
            asked = tokenizer(text, add_special_tokens=False).input_ids
            whole = tokenizer(text + " " * (not chat) + row.label, add_special_tokens=False)
            whole, start = [*whole.input_ids, end], len(asked)
            labels = [-100] * start + whole[start:]
        loss = network(input_ids=torch.tensor([whole]), labels=torch.tensor([labels])).loss
        inputs = {"input_ids": torch.tensor([asked]), "attention_mask": torch.ones(1, len(asked))}
        said = network.generate(**inputs, max_new_tokens=LIMIT, do_sample=False)[0, start:]
        yield loss.item(), tokenizer.decode(said, skip_special_tokens=True).strip()


def check_against(network, folder, study, lab, **how):
    cell = study.results.scores.query("position == 2 and eval_task == 'q' and split == 'test'")
    ours = study.results.details("answers", cell).sort_values("example_id")
    tokenizer = AutoTokenizer.from_pretrained(folder)
    losses, texts = zip(*stock_answers(network, tokenizer, lab, **how), strict=True)
    assert list(ours.loss) == pytest.approx(losses, rel=1e-3)
    assert tuple(ours.prediction) == texts


def check_adapter(folder, study, lab, **how):
    adapted = PeftModel.from_pretrained(stock(folder), lab.export(study.run_ids[0])).eval()
    assert study.results.stages.update_norm.min() > 0
    check_against(adapted, folder, study, lab, **how)
