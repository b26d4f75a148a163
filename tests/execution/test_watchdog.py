import pytest

from olora_ray.execution.layout import Layout
from olora_ray.execution.ray.dispatcher import Status
from olora_ray.execution.ray.placement import GIVE_UP_SECONDS
from olora_ray.execution.ray.watchdog import Watchdog
from olora_ray.utils.errors import StudyError

LAYOUT = Layout(groups=2, workers=4, threads=1, on_gpu=True)
WAITING = Status(groups_up=0, queued=3, working=[], looking_up=0)


def test_it_gives_up_on_nodes_that_never_come():
    watchdog = Watchdog(LAYOUT)
    assert "has 2 of the 8 GPUs" in watchdog.look(WAITING, {"GPU": 2}, 0)
    watchdog.look(WAITING, {"GPU": 4}, 100)
    watchdog.look(WAITING, {}, 200)
    watchdog.look(WAITING, {}, GIVE_UP_SECONDS + 100)
    with pytest.raises(StudyError, match="0 of the 4 GPUs that one group needs"):
        watchdog.look(WAITING, {}, GIVE_UP_SECONDS + 200)


def test_it_waits_aloud_for_hardware_that_another_job_holds():
    watchdog = Watchdog(LAYOUT)
    for hours in range(5):
        assert "another job holds" in watchdog.look(WAITING, {"GPU": 8}, 3600 * hours)


def test_it_names_a_long_job_now_and_then_and_a_silent_store():
    watchdog = Watchdog(LAYOUT)
    lines = [
        watchdog.look(Status(2, 0, [("yelp", now)], 0), {"GPU": 8}, now)
        for now in range(0, 900, 30)
    ]
    assert list(filter(None, lines)) == [
        "Still training or scoring: yelp (6 min).",
        "Still training or scoring: yelp (10 min).",
    ]
    first, second = (watchdog.look(Status(2, 0, [], 1), {"GPU": 8}, now) for now in (900, 930))
    assert first is None
    assert "Waiting for the store" in second
