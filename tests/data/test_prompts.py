from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers.processors import ByteLevel
from transformers import ByT5Tokenizer

from olora_ray.backbone import demo_model as demo
from olora_ray.data.benchmarks.demo_tasks import WORDS
from olora_ray.data.benchmarks.olora import BENCHMARK
from olora_ray.data.prompts import prompt
from olora_ray.data.tasks import Row, Task
from olora_ray.data.tokens import tokenise
from olora_ray.settings.declarations import PromptSettings

TOKENIZER = demo.tokenizer()
TRUTH = ("True", "False")
PASSAGE, QUESTION = WORDS[0], " ".join(WORDS[1:5])
LAYOUTS = {
    "MultiRC": "paragraph: {passage}\nquestion: {question}",
    "BoolQA": "question: {question}\npassage: {passage}",
    "RTE": "sentence 1: {passage}\nsentence 2: {question}",
}


def source(task, text, **settings):
    rows = [Row(0, text, "True")]
    return tokenise(task, rows, TOKENIZER, PromptSettings(**settings)).sources[0].tolist()


def with_options(name, options=TRUTH):
    return Task(**vars(BENCHMARK[name]) | {"options": options})


def test_the_prompt_is_the_published_one():
    assert prompt(with_options("IMDB", ("Good", "Bad")), "So so.") == (
        "Task:SC\nDataset:IMDB\nWhat is the sentiment of the following paragraph? "
        "Choose one from the option.\nOption: Good, Bad \nSo so.\nAnswer:"
    )
    assert prompt(with_options("COPA"), "Why?") == "Task:COPA\nDataset:COPA\nWhy?\nAnswer:"
    assert prompt(with_options("COPA"), "Why?", name_dataset=False) == "Why?\nAnswer:"


@pytest.mark.parametrize("name", LAYOUTS)
@settings(derandomize=True, max_examples=25, deadline=None)
@given(words=st.integers(1, 200), room=st.integers(1, 100))
def test_a_long_row_loses_passage_and_keeps_its_question(name, words, room):
    def text(count):
        return LAYOUTS[name].format(passage=" ".join([PASSAGE] * count), question=QUESTION)

    task = with_options(name)
    wanted = TOKENIZER(prompt(task, text(min(words, room)))).input_ids
    limit = len(TOKENIZER(prompt(task, text(room))).input_ids)
    assert source(task, text(words), max_source_tokens=limit) == wanted


def test_a_question_too_long_is_cut_but_the_frame_stays():
    task = with_options("MultiRC")
    text = LAYOUTS["MultiRC"].format(passage=PASSAGE, question=f"{QUESTION} " * 50)
    frame, tokens = TOKENIZER(prompt(task, "")).input_ids, source(task, text, max_source_tokens=160)
    end = TOKENIZER("Answer:").input_ids
    assert len(tokens) == 160
    assert tokens[-len(end) :] == end
    assert tokens[: len(frame) - len(end)] == frame[: -len(end)]


def test_tail_cutting_is_the_tokenizers_own():
    task, text = with_options("IMDB"), f"{QUESTION} " * 50
    wanted = TOKENIZER(prompt(task, text), truncation=True, max_length=160).input_ids
    assert source(task, text, max_source_tokens=160, truncation="tail") == wanted


def test_changed_rows_have_another_id():
    def identity(text, label):
        return tokenise(with_options("IMDB"), [Row(0, text, label)], TOKENIZER, PromptSettings()).id

    assert identity(PASSAGE, "True") == identity(PASSAGE, "True")
    assert (
        len({identity(PASSAGE, "True"), identity(PASSAGE, "False"), identity(QUESTION, "True")})
        == 3
    )


def test_a_decoder_only_model_goes_on_from_the_prompt_as_if_it_were_one_text():
    task, row = with_options("RTE"), Row(0, PASSAGE, "True")
    rows = tokenise(task, [row], TOKENIZER, PromptSettings(), decoder_only=True)
    whole = TOKENIZER(f"{prompt(task, PASSAGE)} True").input_ids
    assert [*rows.sources[0], *rows.targets[0]] == whole
    assert TOKENIZER.convert_ids_to_tokens(rows.targets[0].tolist()) == ["▁True", "</s>"]


def test_answers_end_with_the_end_token_also_when_cut_or_when_the_tokenizer_adds_none():
    bare = deepcopy(TOKENIZER)
    bare.backend_tokenizer.post_processor = ByteLevel()
    assert bare("True").input_ids[-1] != bare.eos_token_id
    rows = [Row(0, PASSAGE, "True"), Row(1, PASSAGE, "True " * 9)]
    for tokenizer in (TOKENIZER, bare):
        found = tokenise(Task("t", ""), rows, tokenizer, PromptSettings(max_target_tokens=5))
        ends = [list(target == tokenizer.eos_token_id) for target in found.targets]
        assert ends == [[False, True], [False] * 4 + [True]]


def test_a_tokenizer_without_offsets_cuts_the_passage_too():
    task, tokenizer = Task("t", "", passage="p: (.*)\nq:"), ByT5Tokenizer()
    wanted = tokenizer(prompt(task, "p: abc\nq: why")).input_ids
    rows = [Row(0, "p: abcdefgh\nq: why", "x"), Row(1, "p: a\nq: who", "y")]
    found = tokenise(task, rows, tokenizer, PromptSettings(max_source_tokens=len(wanted)))
    assert found.sources[0].tolist() == wanted
    assert tokenizer.decode(found.passage(1)) == rows[1].text
    assert found.truncated == 1
