import concurrent.futures
import os
import signal

from agent_process import Agent, written
from sockets import relay, serving

import guestwire


def test_a_killed_serving_process_costs_one_redial_and_every_call_goes_on():
    dials, events = [], []

    def counting(connection):
        dials.append(connection)
        relay(connection, agent.socket)

    with (
        Agent() as agent,
        serving(counting) as path,
        concurrent.futures.ThreadPoolExecutor() as pool,
        guestwire.connect(f"unix:{path}", on_connection=events.append) as vm,
        vm.spawn(["sh", "-c", "echo run >> runs; cat; exit 3"]) as child,
    ):
        instance_id = vm.info.instance_id
        child.stdin.write(b"one\n")
        assert child.stdout.readline() == b"one\n"
        line = "echo before; echo yes > waiting; until [ -e go ]; do sleep 0.05; done; echo after"
        waiting = pool.submit(vm.exec, ["sh", "-c", line])
        written(agent.workspace / "waiting")

        killed = vm.stats().agent.pid
        os.kill(killed, signal.SIGKILL)
        vm.files.write("go", "")

        assert child.communicate(b"two\n")[0] == b"two\n"
        assert child.result().exit.code == 3
        assert waiting.result().stdout == b"before\nafter\n"
        assert (agent.workspace / "runs").read_text() == "run\n"
        after = vm.stats().agent
        assert (after.pid != killed, after.restarts, vm.info.instance_id) == (True, 1, instance_id)
        # The client dialled only once more, with no backoff. The listening socket stays open when the serving process
        # dies, so the new connection waited in its backlog.
        assert (len(dials), [event and event.code for event in events]) == (2, ["UNAVAILABLE", None])
