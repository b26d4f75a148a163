"""The dispatcher as a plain object. The tests play the driver and the groups."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from olora_ray.domain.stage import ModelSpec, Stage
from olora_ray.execution.ray.dispatcher import MAX_ATTEMPTS, Dispatcher
from olora_ray.execution.ray.probe import Member
from olora_ray.settings.declarations import Execution, StageSettings
from olora_ray.store.files import Files
from olora_ray.store.stages import Job, Record, StageResult, StageStore
from olora_ray.utils.errors import StudyError


class Study:
    """A stage is named for its path: "ab" is a child of "a"."""

    def __init__(self, folder):
        self.dispatcher, self.folder = Dispatcher(), str(folder)

    def job(self, path):
        """A run goes on after a stage whose name ends in a capital."""
        ids = [path[: end + 1] for end in range(len(path))]
        stages = tuple(Stage(i, i[:-1], len(i), "task", 0, "", StageSettings()) for i in ids)
        model = ModelSpec("model", "revision")
        job = Job(self.folder, "run", model, "", stages, tuple(ids[:-1]), (), Execution())
        return replace(job, is_last=not path[-1].isupper())

    async def ask(self, path, priority=0):
        """Returns once the job is queued or answered."""
        queued = len(self.dispatcher._queue)
        answer = asyncio.ensure_future(self.dispatcher.run([self.job(path)], priority))
        while not answer.done() and len(self.dispatcher._queue) == queued:
            await asyncio.sleep(0.001)
        return answer

    async def take(self, group="one"):
        return (await self.dispatcher.next_job(group)).stage_id

    async def finish(self, path, group="one"):
        record = Record(checksum=path, parent_checksum=path[:-1])
        StageStore(Files(self.folder)).save(path, record, b"", np.zeros((1, 4)))
        await self.dispatcher.finish(group, StageResult(record))


def play(folder, scenario):
    asyncio.run(asyncio.wait_for(scenario(Study(folder)), 20))


def test_the_lowest_priority_goes_first_and_equals_in_turn(tmp_path):
    async def scenario(study):
        for path, priority in {"a": 2, "b": 1, "c": 2, "d": 0}.items():
            await study.ask(path, priority)
        assert [await study.take(group) for group in "1234"] == ["d", "b", "a", "c"]

    play(tmp_path, scenario)


def test_a_group_prefers_a_child_of_what_it_holds_but_not_from_far_behind(tmp_path):
    async def scenario(study):
        for group in "ab":
            await study.ask(group)
            await study.finish(await study.take(group), group)
        for priority, path in enumerate(["ax", "bx", "c", "d", "bxy"]):
            await study.ask(path, priority)
        assert await study.take("b") == "bx"
        await study.finish("bx", "b")
        assert await study.take("b") == "ax"

    play(tmp_path, scenario)


async def finished_after(study, path, seconds):
    """Let group `one` finish a job that took so many seconds, while another run's job waits."""
    await study.ask(path, 5)
    await study.take()
    await study.ask("other", 0)
    study.dispatcher._working["one"].started_at -= seconds
    await study.finish(path)


def test_a_group_stays_with_its_run_although_the_next_job_comes_late(tmp_path):
    async def scenario(study):
        await finished_after(study, "A", 60)
        taken = asyncio.ensure_future(study.take())
        await asyncio.sleep(0.05)
        asyncio.ensure_future(study.dispatcher.run([study.job("Ab")], 5))  # noqa: RUF006
        assert await taken == "Ab"

    play(tmp_path, scenario)


def test_no_other_group_takes_the_job_that_one_is_waiting_for_unless_that_one_dies(tmp_path):
    async def scenario(study):
        await finished_after(study, "A", 60)
        await study.ask("Ab", -1)
        assert await study.take("two") == "other"
        await study.dispatcher.group_died("one", "killed")
        assert await study.take("three") == "Ab"

    play(tmp_path, scenario)


@pytest.mark.parametrize(("path", "seconds"), [("A", 0.2), ("a", 60)], ids=["pruned", "ended"])
def test_a_group_goes_on_to_another_run_if_its_own_sends_no_more(tmp_path, path, seconds):
    async def scenario(study):
        await finished_after(study, path, seconds)
        assert await study.take() == "other"

    play(tmp_path, scenario)


def test_a_dead_groups_job_goes_to_another_and_its_late_answer_is_ignored(tmp_path):
    async def scenario(study):
        answer = await study.ask("a")
        await study.ask("b", 1)
        await study.take()
        assert await study.dispatcher.group_died("one", "killed")
        await study.dispatcher.finish("one", StageResult(Record(error="late")))
        assert await study.dispatcher.next_job("one") == "stop"
        assert await study.take("two") == "a"
        await study.finish("a", "two")
        assert (await answer)[0].record.checksum == "a"
        assert not await study.dispatcher.group_died("never up", "no node")

    play(tmp_path, scenario)


def test_a_job_that_kills_every_group_fails_with_the_cause(tmp_path):
    async def scenario(study):
        answer = await study.ask("a")
        for attempt in range(MAX_ATTEMPTS):
            assert not answer.done()
            await study.take(str(attempt))
            await study.dispatcher.group_died(str(attempt), "out of memory")
        assert "out of memory" in (await answer)[0].record.error

    play(tmp_path, scenario)


def test_faults_of_nodes_end_the_study_at_last_and_fail_no_run(tmp_path):
    async def scenario(study):
        answer = await study.ask("a")
        for attempt in map(str, range(MAX_ATTEMPTS)):
            assert not answer.done()
            await study.take(attempt)
            await study.dispatcher.blame_node(attempt, "429 Too Many Requests")
            await study.dispatcher.group_died(attempt, "it raised")
        with pytest.raises(StudyError, match="429 Too Many Requests"):
            await answer

    play(tmp_path, scenario)


def test_no_number_of_preemptions_fails_a_job(tmp_path):
    async def scenario(study):
        await study.ask("a")
        for attempt in map(str, range(2 * MAX_ATTEMPTS)):
            assert await study.take(attempt) == "a"
            await study.dispatcher.group_died(attempt, "preempted", preempted=True)

    play(tmp_path, scenario)


def test_a_group_that_comes_back_under_its_name_gets_its_job_again(tmp_path):
    async def scenario(study):
        await study.ask("a")
        await study.ask("b", 1)
        assert [await study.take(), await study.take()] == ["a", "a"]
        status = await study.dispatcher.status()
        assert (status.groups_up, status.queued, len(status.working)) == (1, 1, 1)

    play(tmp_path, scenario)


def test_after_an_abort_only_stored_stages_are_answered(tmp_path):
    async def scenario(study):
        await study.ask("a")
        await study.finish(await study.take())
        answers = [await study.ask("b"), await study.ask("c")]
        await study.take()
        await study.dispatcher.abort("the store is gone")
        for answer in [*answers, await study.ask("d")]:
            with pytest.raises(StudyError, match="the store is gone"):
                await answer
        assert (await (await study.ask("a")))[0].record.checksum == "a"

    play(tmp_path, scenario)


def test_stopping_wakes_an_idle_group_and_turns_new_ones_away(tmp_path):
    async def scenario(study):
        assert await study.dispatcher.register_controller("early", "run", "handle")
        idle = asyncio.ensure_future(study.dispatcher.next_job("one"))
        await asyncio.sleep(0)
        assert await study.dispatcher.stop() == ["early"]
        assert await idle == "stop"
        assert not await study.dispatcher.register_controller("late", "run", "handle")

    play(tmp_path, scenario)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.text("ab", min_size=1, max_size=3), max_size=6), st.integers(1, 3))
def test_every_run_ends_and_each_stage_is_trained_once(tmp_path_factory, paths, groups):
    async def scenario(study):
        trained = []

        async def run(priority, path):
            for end in range(1, len(path) + 1):
                (result,) = await study.dispatcher.run([study.job(path[:end])], priority)
                assert result.record.checksum == path[:end]

        async def serve(group):
            while (job := await study.dispatcher.next_job(group)) != "stop":
                if job != "wait":
                    trained.append(job.stage_id)
                    await asyncio.sleep(0.001)
                    await study.finish(job.stage_id, group)

        serving = asyncio.gather(*(serve(str(group)) for group in range(groups)))
        await asyncio.gather(*(run(*pair) for pair in enumerate(paths)))
        await study.dispatcher.stop()
        await serving
        assert sorted(trained) == sorted({p[: n + 1] for p in paths for n in range(len(p))})

    play(tmp_path_factory.mktemp("store"), scenario)


@pytest.mark.parametrize("arrivals", [(None, True), (True, None)])
def test_a_workers_sum_is_known_whichever_of_its_two_calls_comes_first(tmp_path, arrivals):
    async def scenario(study):
        for sums_agree in arrivals:
            await study.dispatcher.introduce("one", 0, Member("host", "CPU", sums_agree))
        assert await study.dispatcher.members() == ([Member("host", "CPU", True)], None)

    play(tmp_path, scenario)
