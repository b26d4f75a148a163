import random

import pytest

from olora_ray.data.metrics import could_match, matches, rouge_l, token_f1


@pytest.mark.parametrize(
    ("prediction", "answer", "expected"),
    [
        ("TRUE.", "True", True),
        (" very \n positive ", "very positive", True),
        ("Society  Culture", "Society & Culture", True),
        ("verypositive", "very positive", False),
        ("positive", "very positive", False),
        ("True True", "True", False),
        ("“True”", "True", False),
        ("", "True", False),
        ("-", "-", False),
        ("", "-", False),
    ],
)
def test_only_case_ascii_punctuation_and_white_space_are_ignored(prediction, answer, expected):
    assert matches(prediction, answer) is expected


def test_no_start_of_a_right_answer_is_given_up_even_inside_a_character():
    rng = random.Random(0)
    for _ in range(500):
        text = "".join(rng.choices("aB .-&éİßΣΟσς中\n", k=rng.randint(1, 8)))
        answer = text.lower().replace(".", "")
        spelt = text.encode()
        for end in range(len(spelt) + 1):
            assert could_match(spelt[:end].decode(errors="replace"), answer), (text, end)


@pytest.mark.parametrize("start", ["F", "Truth", "True x", "rue"])
def test_a_start_that_has_left_the_answer_is_given_up(start):
    assert not could_match(start, "True")


@pytest.mark.parametrize(
    ("prediction", "answer", "rouge", "f1"),
    [
        ("The cats sat.", "the cat sat", 1, 0.5),
        ("sat cat", "a cat sat", 0.4, 1),
        ("", "cat", 0, 0),
        ("кошка", "Кошка", 0, 1),
    ],
)
def test_rouge_l_stems_and_minds_the_sequence_and_f1_does_neither(prediction, answer, rouge, f1):
    found = rouge_l(prediction, answer), token_f1(prediction, answer)
    assert found == pytest.approx((rouge, f1))
