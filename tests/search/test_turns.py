import threading

from hypothesis import given, settings
from hypothesis import strategies as st

from olora_ray.search.turns import Turns

PATIENCE = 30


def drive(width, routes, work):
    """Returns the numbers of the routes, in the order of their ending."""
    turns, ended, done, all_added = Turns(width), [], threading.Semaphore(0), threading.Event()

    def steps(number, route):
        all_added.wait()
        for stage in route:
            yield stage
            work(number, stage)
        ended.append(number)
        done.release()

    for number, route in enumerate(routes):
        turns.add(steps(number, route))
    all_added.set()
    assert all(done.acquire(timeout=PATIENCE) for _ in routes)
    turns.close()
    return ended


def test_twins_that_wait_for_one_stage_leave_room_for_other_seeds():
    routes = [[seed, f"{seed}{variant}"] for seed in "abc" for variant in range(5)]
    together, met = threading.Barrier(3, timeout=PATIENCE / 2), set()

    def work(number, stage):
        if len(stage) == 1 and stage not in met:
            together.wait()
            met.add(stage)

    drive(3, routes, work)
    assert met == {"a", "b", "c"}


def test_earlier_runs_end_first():
    routes = [[f"{run}{position}" for position in range(4)] for run in "abcde"]
    worked = []
    assert drive(1, routes, lambda number, stage: worked.append(stage)) == [0, 1, 2, 3, 4]
    assert worked == [stage for route in routes for stage in route]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(1, 4), st.lists(st.text("abcd", max_size=4), max_size=8))
def test_every_step_is_taken_and_no_stage_twice_at_once(width, routes):
    going, crowds, taken = [], [], [""] * len(routes)

    def work(number, stage):
        going.append(stage)
        threading.Event().wait(0.001)
        crowds.append(going.copy())
        going.remove(stage)
        taken[number] += stage

    drive(width, routes, work)
    assert taken == routes
    assert all(len(set(crowd)) == len(crowd) <= width for crowd in crowds)
