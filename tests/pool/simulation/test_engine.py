"""The simulated engine: its faults, its determinism, and what it does without."""

import asyncio
import gc
import os
import subprocess
import sys
from pathlib import Path

import pytest

from condorlet.client.folder import NoPool
from condorlet.commands.daemons import status
from condorlet.commands.jobs import q
from condorlet.commands.options import selection
from condorlet.errors import CondorletError, InputError
from condorlet.model.outcomes import Evicted, Exit, NodeLost, Runs, Uses
from condorlet.pool.control import operations
from condorlet.proto import services
from condorlet.proto.negotiator_pb2 import AccountEdit, AccountsRequest
from condorlet.runtime.rpc.errors import Refused
from support.simulated import Simulated

DAY = 86400


def machines(pool):
    return {slot["Machine"]: slot["TotalMemory"] for slot in pool.client.ads("Machine")}


def python(code, **environ):
    environ = os.environ | environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run([sys.executable, "-c", code], env=environ, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_a_week_of_policy_passes_with_each_release_at_its_moment():
    policy = """
        request_memory = 1024 * pow(2, NumJobStarts)
        periodic_release = time() - EnteredCurrentStatus >= 42 * 3600
    """
    with Simulated() as pool:
        job = pool.submit(policy, Uses(memory="10G"))
        pool.advance(7 * DAY + 60)
        placed = pool.events(job, "PLACED")
        assert [event.provisioned["Memory"] for event in placed] == [1024, 2048, 4096, 8192, 16384]
        assert [round((event.time - placed[0].time) / 60) for event in placed] == [
            n * 42 * 60 for n in range(5)
        ]
        assert pool.values(job, "ExitCode") == [0]


def test_a_pause_passes_time_on_both_clocks():
    with Simulated() as pool:
        job, before = pool.submit("", Runs(seconds=30)), pool.now()
        pool.pause(31)
        assert pool.now() - before == pytest.approx(31)
        assert pool.values(job, "JobStatus") == [4]


@pytest.mark.parametrize("outcome", [Exit(1), Evicted(), NodeLost()])
def test_a_job_that_retries_for_ever_does_not_hang_the_pool(monkeypatch, outcome):
    monkeypatch.setattr(operations, "_ROUNDS_PER_CHECK", 8)
    with Simulated() as pool:
        job = pool.submit("on_exit_remove = false", outcome)
        assert pool.ad(job)["NumJobStarts"] > 2
        pool.act("REMOVE", job)
        assert pool.queue() == []


def test_nodes_come_and_go_with_settings_of_their_own():
    with Simulated("MEMORY = 4096\nnode2.MEMORY = 2048", nodes=2) as pool:
        assert machines(pool) == {"node1": 4096, "node2": 2048}
        job = pool.submit("request_memory = 3G", Runs(hours=1))
        assert pool.add_node("MEMORY = 2 * $(MEMORY)") == "node3"
        pool.lose_node("node1")
        assert machines(pool) == {"node2": 2048, "node3": 8192}
        pool.advance(0)
        assert pool.values(job, "RemoteHost", "NumJobStarts") == ["slot1_1@node3", 2]
        assert pool.add_node() == "node4"


def test_a_bad_config_is_refused_with_its_place_and_harms_nothing():
    with pytest.raises(InputError, match="<config>:1"):
        Simulated("MEMORY = lots")
    with Simulated() as pool:
        with pytest.raises(InputError, match="MEMORY"):
            pool.add_node("MEMORY = lots")
        assert pool.values(pool.submit("", Exit(0)), "JobStatus") == [4]
        assert list(machines(pool)) == ["node1"]


def test_an_unknown_daemon_is_refused_with_the_known_ones():
    with Simulated() as pool:
        with pytest.raises(CondorletError, match="collector, negotiator, schedd, node1"):
            pool.kill("shadow")
        with pytest.raises(CondorletError, match="node1"):
            pool.lose_node("schedd")


@pytest.mark.parametrize(
    ("daemon", "starts"), [("schedd", 1), ("collector", 1), ("negotiator", 1), ("node1", 2)]
)
def test_only_its_nodes_death_makes_a_job_run_again(daemon, starts):
    with Simulated() as pool:
        job = pool.submit("", Runs(hours=1))
        pool.kill(daemon)
        pool.advance(3700)
        assert pool.values(job, "JobStatus", "NumJobStarts") == [4, starts]


def test_a_killed_daemon_keeps_no_task_and_no_timer():
    with Simulated() as pool:
        pool.submit("", Runs(hours=1))
        dead, fired = pool.hosts["node1"].process, []
        dead.call_later(1, fired.append, "timer")
        dead.call_soon(fired.append, "callback")
        assert dead.tasks
        pool.kill("node1")
        pool.pause(2)
        gc.collect()
        assert (dead.tasks, fired) == ({}, [])


def test_a_message_for_a_dead_incarnation_never_reaches_the_next():
    with Simulated() as pool:
        network, sent = pool.simulation.network, []
        usual = network.delays

        def slow_and_fatal(message):
            sent.append(message)
            network.delays = usual
            pool.hosts["schedd"].crash()
            return [1.0]

        network.delays = slow_and_fatal
        job = pool.submit("", Exit(0))
        pool.pause(2)
        assert [message.method for message in sent] == ["new_cluster"]
        assert (job, pool.submit("", Exit(0))) == (1, 2)


def test_the_negotiator_keeps_its_accounts_across_a_crash():
    with Simulated() as pool:
        negotiator = pool.client.connect(services.BlockingNegotiator, "negotiator")
        negotiator.edit_account(AccountEdit(name="ann@localhost", factor=77))
        pool.kill("negotiator")
        assert any("77" in ad.json for page in negotiator.accounts(AccountsRequest()) for ad in page.ads)


def test_a_cut_off_node_loses_its_job_when_the_lease_runs_out():
    with Simulated(nodes=2) as pool:
        job = pool.submit("job_lease_duration = 600", Runs(days=1))
        first = pool.ad(job)["RemoteHost"].partition("@")[2]
        operations.cut_off(pool, first)
        pool.advance(590)
        assert pool.kinds(job)[-1] == "DISCONNECTED"
        pool.advance(60)
        assert not pool.hosts[first].launcher.playing
        assert pool.ad(job)["RemoteHost"].partition("@")[2] != first


def test_a_refusal_reaches_the_caller_in_the_daemons_words():
    with Simulated() as pool, pytest.raises(Refused, match=r"There is no job 9\.0"):
        pool.story(9)


def test_a_closed_pool_says_so():
    with Simulated() as pool:
        pass
    with pytest.raises(NoPool, match="closed"):
        pool.queue()
    pool.close()


def test_the_commands_print_a_simulated_pool(monkeypatch, capsys):
    with Simulated() as pool:
        monkeypatch.setattr(selection, "pool_client", lambda _named: pool.client)
        pool.submit("", Runs(hours=1), count=2)
        assert (q.main(["-allusers"]), status.main([])) == (0, 0)
    out = capsys.readouterr().out
    assert "2 running" in out
    assert "slot1_2@node1" in out


def test_it_runs_inside_another_event_loop_and_leaves_that_as_it_was():
    async def outer():
        loop, task, hooks = asyncio.get_running_loop(), asyncio.current_task(), sys.get_asyncgen_hooks()
        with Simulated() as pool:
            job = pool.submit("", Runs(hours=1))
            await asyncio.sleep(0)
            pool.kill("schedd")
            pool.advance(3601)
            assert pool.values(job, "JobStatus") == [4]
        assert (asyncio.get_running_loop(), asyncio.current_task()) == (loop, task)
        assert (asyncio.all_tasks(), sys.get_asyncgen_hooks()) == ({task}, hooks)

    asyncio.run(outer())


def test_an_interruption_inside_a_daemons_task_reaches_the_caller():
    async def interrupted():
        pytest.fail("as a timeout would")

    with Simulated() as pool:
        pool.hosts["schedd"].process.create_task(interrupted()).add_done_callback(asyncio.Task.exception)
        with pytest.raises(pytest.fail.Exception):
            pool.pause(1)


def test_two_pools_have_nothing_in_common():
    with Simulated() as one, Simulated() as other:
        one.submit("", Runs(days=2))
        one.advance(DAY)
        assert other.queue() == []
        assert one.now() - other.now() == pytest.approx(DAY, abs=1)


def test_random_in_an_expression_follows_the_seed():
    def requests(seed):
        with Simulated(seed=seed) as pool:
            job = pool.submit("request_memory = 128 * (1 + random(100))\nmax_retries = 4", Exit(1))
            return [event.provisioned["Memory"] for event in pool.events(job, "PLACED")]

    assert requests(1) == requests(1) != requests(2)


def test_it_needs_no_ray_grpc_socket_thread_or_sleep_and_is_quiet():
    code = """
import sys, threading
from condorlet.model.outcomes import NodeLost, Runs
from support.simulated import Simulated
sys.addaudithook(lambda event, _: event.startswith(("socket.", "_thread.", "subprocess.")) and print(event))
import time; time.sleep = None
with Simulated() as pool:
    pool.submit("", NodeLost(), Runs(days=1))
    pool.kill("schedd")
    pool.advance(2 * 86400)
    print(pool.values(1, "JobStatus"), {"ray", "grpc"} & set(sys.modules), threading.active_count())
"""
    assert python(code) == "[4] set() 1\n"


def test_a_seed_gives_the_same_run_whatever_the_hash_seed():
    code = """
from support.chaos import Chaos
for seed in range(6):
    print(*Chaos(seed, small=seed > 1).run().trace, sep="\\n")
"""
    first = python(code, PYTHONHASHSEED="1")
    assert first.count("\n") > 500
    assert first.splitlines() == python(code, PYTHONHASHSEED="2").splitlines()


def test_a_jobs_attributes_come_in_an_order_that_no_map_on_the_wire_decides():
    with Simulated("MACHINE_RESOURCE_Apes = 1\nMACHINE_RESOURCE_Bats = 1\nMACHINE_RESOURCE_Eels = 1") as pool:
        job = pool.submit("request_apes = 1\nrequest_bats = 1\nrequest_eels = 1", Exit(0))
        names = [name for name in pool.ad(job) if name.endswith("Provisioned")]
        assert (len(names), names) == (6, sorted(names))


def test_fifty_nodes_each_take_a_job():
    with Simulated("NUM_CPUS = 1", nodes=50) as pool:
        pool.submit("", Runs(hours=1), count=50)
        assert len({job["RemoteHost"] for job in pool.queue()}) == 50
        pool.advance(3601)
        assert pool.queue() == []


@pytest.mark.parametrize("wish", ["TARGET.NumDynamicSlots == 0", "size(TARGET.ChildCpus) == 0"])
def test_a_job_may_ask_for_a_node_that_has_no_dynamic_slot(wish):
    with Simulated() as pool:
        jobs = [pool.submit(f"requirements = {wish}", Runs(hours=1)) for _ in range(2)]
        assert [pool.values(job, "JobStatus") for job in jobs] == [[2], [1]]
        pool.advance(3700)
        assert [pool.values(job, "JobStatus") for job in jobs] == [[4], [2]]
