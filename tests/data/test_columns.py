"""Every column reaches the prompt, is bookkeeping, or has the task refused."""

import pytest

from olora_ray.data.prompts import prompt
from olora_ray.data.tasks import Turn
from olora_ray.utils.errors import InputError
from tests.data.folders import offered, own_task

PETS = ["cat", "dog", "eel"]


def first_row(tmp_path, rows, yaml=None):
    return own_task(tmp_path, rows, yaml).rows("t", "train")[0]


def chat(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


@pytest.mark.parametrize(
    "rest",
    [
        lambda n: {"choices": PETS, "answer": n, "subject": "pets"},
        lambda n: {"options": PETS, "answer": n + 1.0},
        lambda n: {"options": '["cat", "dog", "eel"]', "answer": PETS[n], "answer_idx": n},
        lambda n: {"A": "cat", "B": "dog", "C": "eel", "D": "", "Answer": "abc"[n]},
        lambda n: {"option1": "cat", "option2": "dog", "option3": "eel", "label": n + 1},
        lambda n: {"options": dict(zip("ABC", PETS, strict=True)), "target": f"({'ABC'[n]})"},
        lambda n: {"choices": {"text": PETS, "label": list("123")}, "answerKey": str(n + 1)},
    ],
)
def test_choices_get_letters_and_the_answer_is_one(tmp_path, rest):
    source = own_task(tmp_path, [{"question": f"which {n}?"} | rest(n) for n in range(3)])
    task, rows = source.task("t"), source.rows("t", "train")
    assert [row.label for row in rows] == list(task.options) == ["A", "B", "C"]
    assert rows[0].text == "which 0?\nA. cat\nB. dog\nC. eel"
    assert rows[0].text[slice(*task.passage_span(rows[0].text))] == "which 0?"


@pytest.mark.parametrize(
    ("choices", "answers", "letters"),
    [
        (PETS, [1, 2], {"from0": "BC", "from1": "AB"}),
        ([1, 0], [0, 1], {"from0": "AB", "text": "BA"}),
    ],
)
def test_answers_that_name_a_choice_in_two_ways_are_refused(tmp_path, choices, answers, letters):
    rows = [{"question": f"q{answer}", "choices": choices, "answer": answer} for answer in answers]
    with pytest.raises(InputError) as error:
        first_row(tmp_path, rows)
    for notation, expected in letters.items():
        assert f"`{(yaml := f'choice_answers: {notation}')}`" in str(error.value)
        assert (
            "".join(r.label for r in own_task(tmp_path, rows, yaml).rows("t", "train")) == expected
        )


def test_an_answer_that_is_no_choice_is_refused_with_its_line(tmp_path):
    with pytest.raises(InputError, match="line 3: the answer 'C' names none of its 2 choices"):
        first_row(tmp_path, "question,A,B,answer\nq,x,y,A\nr,x,y,C\n")


def test_system_tools_and_history_become_turns(tmp_path):
    row = {"instruction": "Add", "input": "2", "output": "3", "system": "Count."}
    row |= {"tools": [{"name": "add"}], "history": [["Take 1", "Done"]]}
    source = own_task(tmp_path, [row, row | {"system": "", "tools": [], "history": []}])
    whole, bare = source.rows("t", "train")
    assert prompt(source.task("t"), whole.text) == (
        'system: Count.\ntools: [{"name": "add"}]\nuser: Take 1\nassistant: Done\nuser: Add\n2'
    )
    assert (whole.turns[0], whole.turns[-1]) == (Turn("system", "Count."), Turn("user", "Add\n2"))
    assert (bare.text, bare.turns) == ("Add\n2", ())
    plain = first_row(tmp_path, [row], "ignore: [system, tools, history]")
    assert plain.text == "instruction: Add\ninput: 2"


def test_a_chat_gets_the_system_turn_of_its_row(tmp_path):
    row = first_row(tmp_path, [{"system": "Be kind.", "messages": chat("hi", "ho")}])
    assert (row.text, row.label) == ("system: Be kind.\nuser: hi", "ho")


def test_typed_parts_are_read_and_pictures_are_refused(tmp_path):
    parts = [{"type": "text", "value": "a"}, {"type": "input_text", "text": "b", "url": None}]
    row = first_row(tmp_path, [{"messages": chat(parts, [{"type": "reasoning", "value": "c"}])}])
    assert (row.text, row.label) == ("a\nb", "c")
    with pytest.raises(InputError, match="line 1: a turn has a part of type 'image_url'"):
        first_row(tmp_path, [{"messages": chat([{"type": "image_url", "image_url": "x"}], "c")}])


@pytest.mark.parametrize("arguments", ['{"n": 1}', {"n": 1}])
def test_a_call_of_a_tool_is_learned(tmp_path, arguments):
    call = {"id": "7", "type": "function", "function": {"name": "ring", "arguments": arguments}}
    turns, written = chat("call", "Wait."), '{"name": "ring", "arguments": {"n": 1}}'
    turns[1]["tool_calls"] = [call]
    assert first_row(tmp_path, [{"messages": turns}]).label == f"Wait.\n{written}"
    assert first_row(tmp_path, [{"messages": turns}], "ignore: tool_calls").label == "Wait."
    del turns[1]["content"]
    assert first_row(tmp_path, [{"messages": turns}], "family: f").label == written


def test_a_turn_of_weight_0_is_not_learned(tmp_path):
    turns = chat("a", "good", "b", "bad")
    turns[3]["weight"] = 0
    assert first_row(tmp_path, [{"messages": turns}]).label == "good"


@pytest.mark.parametrize(
    "exchange", [lambda a: {"messages": chat("q", a)}, lambda a: {"prompt": "q", "completion": a}]
)
def test_unwanted_answers_are_refused_until_they_are_left_out(tmp_path, exchange):
    rows = [exchange("wrong") | {"label": False}, exchange("right") | {"label": True}]
    with pytest.raises(InputError, match="line 1: column 'label' is false") as error:
        first_row(tmp_path, rows)
    kept = own_task(tmp_path, rows, offered(error)).rows("t", "train")
    assert [(row.id, row.label) for row in kept] == [(1, "right")]


@pytest.mark.parametrize(
    ("column", "rest"),
    [
        ("subject", lambda n: {"text": f"t{n}", "label": "ab"[n]}),
        ("my: hint", lambda n: {"question": f"q{n}", "answer": f"a{n}"}),
        ("category", lambda n: {"instruction": "Write a poem.", "output": f"a{n}"}),
        ("persona", lambda n: {"messages": chat(f"q{n}", "a")}),
        ("hint", lambda n: {"question": f"q{n}", "choices": ["x", "y"], "answer": n}),
    ],
)
def test_a_stray_column_is_refused_with_the_task_file_that_settles_it(tmp_path, column, rest):
    rows = [rest(n) | {column: f"clue {n}"} for n in range(2)]
    with pytest.raises(InputError, match=f"the column '{column}'") as error:
        first_row(tmp_path, rows)
    shown = first_row(tmp_path, rows, offered(error))
    hidden = first_row(tmp_path, rows, str(error.value).split("`")[-2])
    assert ("clue 0" in shown.text, "clue 0" in hidden.text) == (True, False)
    assert shown.label == hidden.label


def test_a_column_that_only_the_test_rows_have_is_refused(tmp_path):
    row = {"instruction": "a", "output": "b"}
    with pytest.raises(InputError, match=r"test\.jsonl: .* the column 'input'"):
        own_task(tmp_path, [row], test=[row | {"input": "c"}]).rows("t", "test")


def test_bookkeeping_and_empty_columns_need_no_task_file(tmp_path):
    header = ",pairID,created_at,Source,label_text,notes,No,language,text,label\n"
    rows = "0,p1,2020-01-01,web,good,,1,en,a,1\n1,p2,2020-01-02,app,bad,,2,en,b,0\n"
    assert first_row(tmp_path, header + rows).text == "a"
    with pytest.raises(InputError, match="the column 'Source'"):
        first_row(tmp_path, header + rows.replace("web", "a whole article " * 9))


def test_columns_that_repeat_the_others_need_no_task_file(tmp_path):
    row = {"instruction": "Odd?", "input": "3", "output": "I say yes", "answer": "yes"}
    assert first_row(tmp_path, [row | {"text": "# Odd? 3 # I say yes"}]).label == "I say yes"
    assert first_row(tmp_path, [{"prompt": "q", "messages": chat("q", "a")}]).text == "q"


def test_naming_the_text_settles_all_but_choices_and_turns(tmp_path):
    rows = [{"q": f"q{n}", "note": "x", "label": n} for n in range(2)]
    assert first_row(tmp_path, rows, "text: q").text == "q0"
    rows = [row | {"choices": ["x", "y"]} for row in rows]
    with pytest.raises(InputError, match="the column 'choices'") as error:
        first_row(tmp_path, rows, "text: q")
    assert first_row(tmp_path, rows, offered(error)).text == "q0\nA. x\nB. y"


def test_unknown_columns_get_a_task_file_to_start_from(tmp_path):
    rows = "id,review,stars\n1,fine,5\n2,poor,1\n"
    with pytest.raises(InputError, match="no column 'text'") as error:
        first_row(tmp_path, rows)
    assert first_row(tmp_path, rows, offered(error))[1:3] == ("fine", "5")
