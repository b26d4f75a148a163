"""The model gets the text of a user's rows, or the task is refused."""

import logging
from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast, T5Tokenizer

from olora_ray.backbone import demo_model as demo
from olora_ray.data.benchmarks.demo_tasks import WORDS
from olora_ray.data.lost_text import TokenisedRows
from olora_ray.data.prompts import chat_frame
from olora_ray.data.tokens import tokenise
from olora_ray.settings.declarations import PromptSettings
from olora_ray.utils.errors import InputError
from tests.data.folders import own_task

ANY_TEXT = demo.tokenizer()
LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.,:?\"'"
LATIN = T5Tokenizer(
    vocab=[(piece, -1.0) for piece in ["<pad>", "</s>", "<unk>", "▁", *LETTERS]], extra_ids=0
)
WORD, OTHER = WORDS[:2]
TEMPLATE = "{% for m in messages %}[{{ m.role }}] {{ m.content }} [end] {% endfor %}[assistant] "


def tokenised(folder, rows, tokenizer=ANY_TEXT, yaml=None, **settings):
    source = own_task(folder, rows, yaml)
    task, read, prompts = source.task("t"), source.rows("t", "train"), PromptSettings(**settings)
    chat = chat_frame(tokenizer) if prompts.chat_template else None
    examples = tokenise(task, read, tokenizer, prompts, decoder_only=bool(chat), chat=chat)
    TokenisedRows(task, read, examples, tokenizer, prompts).check(is_own=True, scored=True)
    return examples


def prompts(examples):
    return [ANY_TEXT.decode(source, skip_special_tokens=True) for source in examples.sources]


def labelled(texts):
    return [{"text": text, "label": "xy"[n % 2]} for n, text in enumerate(texts)]


def with_template(template):
    tokenizer = deepcopy(ANY_TEXT)
    tokenizer.chat_template = template
    return tokenizer


def chat(*texts, system=None, roles=("user", "assistant")):
    turns = [{"role": roles[n % 2], "content": text} for n, text in enumerate(texts)]
    return {"messages": [{"role": "system", "content": system}] * bool(system) + turns}


@pytest.mark.parametrize(
    ("texts", "share"),
    [
        (["лампа", "чайник"], "100.0%"),
        (["żółta lampa", "biały czajnik"], "18.2%"),
        (["{a}{b}{c}", "{c}{d}{e}"], "66.7%"),
        ([f"a lamp that works very well, number {n}" for n in range(40)] + ["灯"], "1 of 41 rows"),
    ],
)
def test_text_that_the_tokenizer_cannot_spell_is_refused(tmp_path, texts, share):
    with pytest.raises(InputError, match=f"cannot spell .*{share}.*\n.*--model .*\n.*lost_text"):
        tokenised(tmp_path, labelled(texts), LATIN)


def test_a_tokenizer_that_drops_characters_without_a_trace_is_found_out(tmp_path):
    core = Tokenizer(models.BPE({piece: n for n, piece in enumerate(["</s>", *LETTERS])}, []))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, eos_token="</s>")
    with pytest.raises(InputError, match=r"cannot spell 80\.0%"):
        tokenised(tmp_path, labelled(["a свет", "b тьма"]), tokenizer)


def test_a_stray_symbol_is_no_reason_to_refuse(tmp_path):
    texts = ["the lamp works very well 🙂", "the kettle broke {twice}, on its very first day"]
    assert len(tokenised(tmp_path, labelled(texts), LATIN)) == 2


def test_rows_that_differ_only_in_what_is_lost_are_refused(tmp_path):
    texts = [f"my verdict on the lamp is simply {face}" for face in "🙂🙁😐😡"]
    with pytest.raises(InputError, match="4 different rows become 1 prompt, so 75%"):
        tokenised(tmp_path / "spelt", labelled(texts), LATIN)
    texts = [f"{WORD} " * 90 + end for end in WORDS[1:5]]
    with pytest.raises(InputError, match=r"4 different rows become 1 .*\n.*max_source_tokens="):
        tokenised(tmp_path / "cut", labelled(texts), max_source_tokens=80)


def test_rows_that_differ_only_in_spacing_are_one_row(tmp_path):
    assert len(tokenised(tmp_path, labelled(["a lamp", "a  lamp", "a\nlamp", "a pot"]))) == 4


def test_the_task_file_can_accept_what_is_lost(tmp_path):
    examples = tokenised(tmp_path, labelled(["лампа", "чайник"]), LATIN, "lost_text: accept")
    assert examples.sources[0].tolist() == examples.sources[1].tolist()


@pytest.mark.parametrize(
    ("answers", "settings", "cause"),
    [
        (["ok", "a very long one"], {"max_target_tokens": 5}, "cut 1 of 2 .*\n.*_tokens=17"),
        (["ok", "свет"], {}, "cannot spell 66.7% of the characters of its answers"),
        ([f"number{n}andsoonandsoforth" for n in range(9)] + ["<5"], {}, "1 of 10 .* never be"),
    ],
)
def test_answers_that_the_model_could_not_give_are_refused(tmp_path, answers, settings, cause):
    rows = [{"question": f"why {n}", "answer": answer} for n, answer in enumerate(answers)]
    with pytest.raises(InputError, match=cause):
        tokenised(tmp_path, rows, LATIN, **settings)


def test_accepted_answers_that_can_never_be_right_are_counted(tmp_path, caplog):
    caplog.set_level(logging.INFO, "olora_ray")
    rows = [{"question": "why", "answer": answer} for answer in ("ok", "好", "toolongbyfar")]
    examples = tokenised(tmp_path, rows, LATIN, "lost_text: accept", max_target_tokens=5)
    assert "2 of 3 answers can never be right" in caplog.text
    assert (max(map(len, examples.targets)), examples.truncated) == (5, 1)


@pytest.mark.parametrize(
    ("label", "settings", "cause"),
    [
        ("long", {"max_target_tokens": 3}, "takes 6 tokens, but max_target_tokens is 3"),
        ("y", {"max_source_tokens": 10}, "Set it to at least"),
        ("好", {}, "label '好' is spelt '' by the model's tokenizer"),
    ],
)
def test_labels_that_no_model_could_get_right_are_never_accepted(tmp_path, label, settings, cause):
    rows = [{"text": "a", "label": "x"}, {"text": "b", "label": label}]
    with pytest.raises(InputError, match=cause):
        tokenised(tmp_path, rows, LATIN, "lost_text: accept", **settings)


LONG, ASKED = f"{WORD} " * 200, f"{OTHER} " * 5


@pytest.mark.parametrize(
    "row",
    [
        {"context": LONG, "question": ASKED, "answer": "a"},
        {"instruction": ASKED, "input": LONG, "output": "a"},
        {"passage": LONG, "question": ASKED, "choices": ["p", "q"], "answer": "A"},
    ],
)
def test_a_long_row_loses_its_passage_and_nothing_else(tmp_path, row):
    other = row | {"answer": "B"} if "choices" in row else row
    whole = prompts(tokenised(tmp_path / "whole", [row, other], max_source_tokens=999))[0]
    examples = tokenised(tmp_path / "cut", [row, other], max_source_tokens=150)
    kept = prompts(examples)[0]
    assert len(examples.sources[0]) == 150
    assert 8 <= kept.count(WORD) < 200
    assert kept.replace(f"{WORD} ", "") == whole.replace(f"{WORD} ", "")


def test_an_instruction_is_kept_even_where_it_is_the_longer_column(tmp_path):
    rows = [{"instruction": f"{OTHER} " * (40 + n), "input": "", "output": "a"} for n in range(9)]
    rows.insert(0, {"instruction": ASKED, "input": LONG, "output": "a"})
    kept = prompts(tokenised(tmp_path, rows, max_source_tokens=150))[0]
    assert kept.count(OTHER) == 5
    assert kept.count(WORD) > 8


@pytest.mark.parametrize(
    "row",
    [
        {"question": LONG, "answer": "a"},
        {"prompt": LONG, "completion": "a"},
        {"context": "short", "question": LONG, "answer": "a"},
        {"question": LONG, "choices": ["p", "q"], "answer": "A"},
        {"passage": "short", "question": "why", "choices": [LONG, "q"], "answer": "A"},
        chat(LONG, "a"),
        chat("hello", "hello", LONG, "a"),
    ],
)
def test_a_row_whose_question_would_be_cut_is_refused_with_a_limit_that_does(tmp_path, row):
    rows = [row, row | {"answer": "B"} if "choices" in row else row]
    with pytest.raises(InputError, match="its question would be cut") as refusal:
        tokenised(tmp_path / "short", rows, max_source_tokens=150)
    limit = int(str(refusal.value).split("max_source_tokens=")[1].split()[0])
    assert (
        prompts(tokenised(tmp_path / "long", rows, max_source_tokens=limit))[0].count(WORD) == 200
    )
    with pytest.raises(InputError):
        tokenised(tmp_path / "less", rows, max_source_tokens=limit - 1)


@pytest.mark.parametrize("templated", [False, True])
@settings(derandomize=True, max_examples=15, deadline=None)
@given(exchanges=st.integers(1, 6), kept=st.integers(0, 6), slack=st.integers(0, 3))
def test_a_long_chat_loses_its_oldest_exchanges_and_keeps_its_system_turn(
    tmp_path_factory, templated, exchanges, kept, slack
):
    def source(first, limit):
        texts = WORDS[2 * first : 2 * exchanges + 2]
        folder, tokenizer = tmp_path_factory.mktemp("chat"), with_template(TEMPLATE)
        how = {"chat_template": templated, "max_source_tokens": limit}
        return tokenised(folder, [chat(*texts, system="be brief")], tokenizer, **how).sources[0]

    wanted = source(max(exchanges - kept, 0), 999).tolist()
    assert source(0, len(wanted) + slack).tolist() == wanted


@pytest.mark.parametrize(
    "row",
    [
        chat("one", "two", "three", "a", system="be brief"),
        chat("one", "two", "three", "a", system="be brief", roles=("Human", "gpt")),
        {"system": "be brief", "history": [["one", "two"]], "instruction": "three", "output": "a"},
        {"prompt": chat("one", "two", "three", system="be brief")["messages"], "completion": "a"},
    ],
)
def test_a_chat_template_gets_each_turn_in_its_role(tmp_path, row):
    tokenizer = with_template(TEMPLATE)
    messages = chat("one", "two", "three", system="be brief")["messages"]
    wanted = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    assert tokenised(tmp_path, [row], tokenizer, chat_template=True).sources[0].tolist() == wanted


def test_an_instruction_goes_into_the_newest_question(tmp_path):
    rows, tokenizer = [chat("one", "two", "three", "a")], with_template(TEMPLATE)
    yaml = "prompt: 'Say: {text}!'"
    assert prompts(tokenised(tmp_path, rows, tokenizer, yaml, chat_template=True)) == [
        "[user] one [end] [assistant] two [end] [user] Say: three! [end] [assistant] "
    ]


@pytest.mark.parametrize(
    ("on_system", "cause"),
    [("{{ raise_exception('No system role') }}", "No system role"), ("", "leaves out .* system")],
)
def test_a_template_that_cannot_take_a_turn_is_refused(tmp_path, on_system, cause):
    tokenizer = with_template(
        f"{{% for m in messages %}}{{% if m.role == 'system' %}}{on_system}"
        "{% else %}[{{ m.role }}] {{ m.content }} {% endif %}{% endfor %}"
    )
    rows = [chat("one", "a", system="be brief")]
    with pytest.raises(InputError, match=f"{cause}.*\n.*turns: joined"):
        tokenised(tmp_path / "apart", rows, tokenizer, chat_template=True)
    joined = tokenised(tmp_path / "joined", rows, tokenizer, "turns: joined", chat_template=True)
    assert prompts(joined) == ["[user] system: be brief user: one "]
