import random

import pytest

from olora_ray.data import ascii_metrics
from olora_ray.data.metrics import could_match, matches, rouge_l, token_f1
from olora_ray.domain.evaluation import Evaluation, Metric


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
def test_the_published_match_ignores_case_and_ascii_punctuation(prediction, answer, expected):
    assert ascii_metrics.matches(prediction, answer) is expected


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
        ("кошка", "Кошка", 1, 1),
    ],
)
def test_rouge_l_stems_and_minds_the_sequence_and_f1_does_neither(prediction, answer, rouge, f1):
    found = rouge_l(prediction, answer), token_f1(prediction, answer)
    assert found == pytest.approx((rouge, f1))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        *(("TRUE.", "true"), ("“True”", "True"), ("U.S.", "us"), ("−5", "-5"), ("５。", "5")),
        *(("Straße", "STRASSE"), ("北京。", "北京"), ("**yes**", "yes"), ("It is 5.", "it is 5")),
    ],
)
def test_case_encoding_and_punctuation_do_not_count(one, other):
    assert matches(one, other)


@pytest.mark.parametrize("score", [matches, rouge_l, token_f1])
@pytest.mark.parametrize(
    ("one", "other"),
    [
        *(("5", "-5"), ("314", "3.14"), ("3,14", "314"), (".5", "5"), ("-.5", ".5"), ("1/2", "12")),
        *(("10²", "102"), ("-$5", "$5"), ("是-5", "是5"), ("1e-3", "1e3"), ("5 - 3", "5 * 3")),
        *(("x < 1", "x > 1"), ("👍", "👎"), (":)", ":("), ("काम", "कम"), ("v1.5", "v15"), ("", "")),
    ],
)
def test_signs_points_symbols_and_vowel_marks_count(score, one, other):
    assert score(one, other) < 1


@pytest.mark.parametrize("score", [rouge_l, token_f1])
@pytest.mark.parametrize(
    ("answer", "near", "nonsense"),
    [
        ("他每天早上都在公园里跑步。", "他每天晚上都在公园里跑步。", "猫喜欢吃鱼。"),
        ("1. 打开窗户。\n2. 关掉电灯。", "1. 打开窗户。2. 关掉电视。", "1. 猫吃鱼。\n2. 天很蓝。"),
        ("кот спит на тёплом старом диване", "кот спит на тёплом новом диване", "идёт дождь"),
        ("ذهب الولد إلى المدرسة صباح اليوم", "ذهب الولد إلى السوق صباح اليوم", "تمطر السماء"),
        ("แมวนอนบนเก้าอี้สีแดง", "แมวนอนบนเก้าอี้สีดำ", "ฝุ่พฤ"),
        ("ねこはいすのうえでねています", "ねこはいすのしたでねています", "雨"),
    ],
)
def test_a_near_miss_scores_high_in_any_script(score, answer, near, nonsense):
    assert (score(answer, answer), score(nonsense, answer)) == (1, 0)
    assert 0.8 < score(near, answer) < 1


def test_any_text_is_right_for_itself_and_no_start_of_a_match_is_given_up():
    rng = random.Random(0)
    for _ in range(500):
        text = "".join(rng.choices("aB5 .-−+é\u0301ßж中ก่²５ﬁ한\n", k=rng.randint(1, 8)))
        if text.strip():
            assert (matches(text, text), rouge_l(text, text), token_f1(text, text)) == (1, 1, 1)
        if matches(text, answer := f"“{text.upper()}”"):
            assert all(could_match(text[:end], answer) for end in range(len(text) + 1))


def test_the_two_scorers_never_share_stored_answers():
    one, other = (Evaluation("t", "test", "rows", metric=Metric(unicode=u)) for u in (True, False))
    assert one.id != other.id
