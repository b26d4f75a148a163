"""HippoRAG: extraction, the graph, and both uses of what it retrieves."""

from copy import deepcopy

import numpy as np
import pytest

from olora_ray.backbone.team import Team
from olora_ray.data.benchmarks.demo_tasks import WORDS
from olora_ray.domain.evaluation import Evaluation
from olora_ray.domain.examples import Examples
from olora_ray.methods import method_class
from olora_ray.methods.parts.extraction import extract, parse
from olora_ray.methods.parts.memory import Memory
from olora_ray.testing import pretrained, tiny
from tests.methods import cases

pytest.importorskip("scipy")

HOW = Evaluation("task", "test", "rows")
PERSON, FIRM, CITY, ASKS, *OTHERS = WORDS[:16]


@pytest.fixture(scope="module")
def model():
    """Its extractor writes one triple about `PERSON`, whatever it reads."""
    said = [f"{PERSON} | {ASKS} | {FIRM}"] * 8
    targets = tiny.tokenised(said, said).targets

    def rows_of(step):
        noise = np.random.default_rng(step).integers(3, len(tiny.TOKENIZER), (8, 30))
        return Examples.of(list(noise), targets)

    extractor, main = pretrained.fit(tiny.model(d_model=32), rows_of, 80, 0.02), tiny.model()
    main.extractor = lambda: extractor
    return main


@pytest.mark.parametrize(
    ("answer", "valid", "attempts", "entities"),
    [
        ("Ada Byron | born in | LONDON.", 1, 1, ["ada byron", "london"]),
        ("Ada | born in | Paris; Ada | lived in | London", 1, 2, ["ada", "london"]),
        ("Ada | is | Ada\nAda | London\nAda || London", 0, 3, ["ada", "london"]),
        ('Ada, born in, "London, in 1815"; Ada, born', 1, 2, ["ada", "london in 1815"]),
        ("London, in 1815 | saw | Ada", 1, 1, ["london in 1815", "ada"]),
        ("Ad | born in | Lon", 0, 1, []),
        ("", 0, 1, []),
    ],
)
def test_a_triple_is_valid_only_if_both_its_ends_stand_in_the_text(
    answer, valid, attempts, entities
):
    found = parse("Ada Byron was born in London, in 1815.", answer)
    assert (len(found.triples), found.attempts, found.entities) == (valid, attempts, entities)


def test_triples_come_from_the_extractor_and_are_checked_against_each_text(model):
    found = extract(model.extractor(), Team(), [f"{PERSON} {FIRM}", f"{PERSON} {CITY}"] * 9)
    assert [row.triples for row in found] == [[(PERSON, ASKS, FIRM)], []] * 9


def test_pagerank_answers_a_two_hop_query_that_nearest_neighbour_misses(model):
    """Where does the person work? At the firm, says one passage, and another where that is."""
    facts = [(PERSON, "joined", FIRM), (FIRM, "is in", CITY)]
    facts += [(a, ASKS, b) for a, b in zip(OTHERS[::2], OTHERS[1::2], strict=True)]
    texts = [f"{PERSON} {FIRM}", f"{FIRM} {CITY}", *(" ".join(fact) for fact in facts[2:])]
    rows = tiny.tokenised(texts, ["True"] * len(texts))
    memory = Memory.read(Memory().added(rows, texts, [[fact] for fact in facts]).state())
    query = [f"{PERSON} {ASKS}"]
    assert memory.ranked(query, "graph", 0, model, Team())[0, :2].tolist() == [0, 1]
    assert 1 not in memory.ranked(query, "nearest", 0, model, Team())[0, :5]


def test_the_walk_is_personalized_pagerank_with_rare_entities_first_and_synonyms_joined():
    from olora_ray.methods.parts.graph import Graph

    long = " ".join(WORDS[20:30])
    names = [PERSON, FIRM, CITY, long, f"{long} {ASKS}", OTHERS[0]]
    edges = [(0, 1), (1, 2), (2, 3), (4, 5)]
    graph = Graph([[(names[a], "", names[b])] for a, b in edges], tiny.embedder())
    links = np.zeros((6, 6))
    links[tuple(zip(*edges, strict=True))] = 1
    links[3, 4] = float(tiny.embedder()(names[3:5]).prod(dim=0).sum())
    links += links.T
    restart = np.array([1, 1 / 2, 0, 0, 0, 0]) / 1.5  # The firm is in two passages.
    mass = np.linalg.solve(np.eye(6) - 0.5 * links / links.sum(axis=0), 0.5 * restart)
    expected = [mass[a] + mass[b] for a, b in edges]
    assert expected[-1] > 0
    np.testing.assert_allclose(graph.scores([PERSON, FIRM]), expected, rtol=1e-4)


OLD = tiny.tokenised(
    [f"{WORDS[n]} {WORDS[n + 1]}" for n in range(20, 60, 4)], ["True", "False"] * 5
)


def test_the_rows_replayed_are_those_that_the_new_task_retrieves(model):
    engine = tiny.engine(lambda: deepcopy(model), method="hipporag")
    history = [engine.train([], cases.stage("hipporag", memory_rows=10), OLD).learned.state]
    new = tiny.tokenised([f"{WORDS[n]} {WORDS[n + 1]} {CITY}" for n in (24, 48)], ["neutral"] * 2)
    method = method_class("hipporag")(deepcopy(model), Team())
    method.begin(history, cases.stage("hipporag", 2, replay_share=0.2))
    replayed = {tuple(source) for source in method.rows(new).sources[2:]}
    assert replayed == {tuple(OLD.sources[1]), tuple(OLD.sources[7])}


@pytest.mark.parametrize("retrieval", ["graph", "nearest", "random"])
def test_demonstrations_go_before_the_row_and_no_weight_is_trained(model, retrieval):
    engine = tiny.engine(lambda: deepcopy(model), method="hipporag")
    settings = {"memory_use": "demonstrations", "memory_rows": 10, "retrieval": retrieval}
    trained = engine.train([], cases.stage("hipporag", demonstrations=1, **settings), OLD)
    assert (len(trained.steps), trained.learned.facts) == (0, {"stored_rows": 10})
    history = [trained.learned.state]
    answers = engine.score(history, OLD, HOW)
    found = {f.measure: f.value for f in engine.inspect(history, OLD, HOW, answers, 0)}
    assert (found["hits with the right answer"] == 100) == (retrieval != "random")
    assert ("valid triples" in found) == (retrieval == "graph")

    gap = tiny.TOKENIZER("\n\n", add_special_tokens=False).input_ids
    sources = [np.r_[s[:-1], t[:-1], gap, s] for s, t in zip(OLD.sources, OLD.targets, strict=True)]
    by_hand = Examples(OLD.ids, tuple(sources), OLD.targets, OLD.answers)
    same = np.allclose(answers.loss, engine.score([], by_hand, HOW).loss, rtol=1e-5)
    assert same == (retrieval != "random")


def test_a_decoder_only_model_is_shown_where_an_answer_ends():
    engine = tiny.engine(tiny.llama, method="hipporag")
    settings = {"memory_use": "demonstrations", "memory_rows": 10, "retrieval": "nearest"}
    stage = cases.stage("hipporag", demonstrations=1, **settings)
    answers = engine.score([engine.train([], stage, OLD).learned.state], OLD, HOW)
    sources = [np.r_[s, t, s] for s, t in zip(OLD.sources, OLD.targets, strict=True)]
    by_hand = Examples(OLD.ids, tuple(sources), OLD.targets, OLD.answers)
    np.testing.assert_allclose(answers.loss, engine.score([], by_hand, HOW).loss, rtol=1e-5)
