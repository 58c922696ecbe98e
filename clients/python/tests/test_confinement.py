import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from agent_process import is_running, until, written


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("pid", [0, 1, -1])
def test_a_number_that_names_no_process_of_ours_is_refused(send, pid):
    # The test sends SIGCONT, because that signal would do no harm if the check failed to refuse it.
    with pytest.raises(RuntimeError, match="refusing to signal"):
        send(pid, signal.SIGCONT)


def test_a_process_without_our_mark_is_refused():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["prlimit", "--locks=0:", "sh", "-c", "echo; exec cat"], **pipes) as stranger:
        stranger.stdout.readline()
        with pytest.raises(RuntimeError, match="did not start"):
            os.kill(stranger.pid, signal.SIGTERM)
    assert stranger.returncode == 0


def test_what_a_test_starts_has_a_memory_cap_and_ends_when_pytest_is_killed(tmp_path):
    line = "ulimit -d > cap; echo $$ > pid; kill -KILL $PPID; exec sleep 600"
    (tmp_path / "test_stuck.py").write_text(f"import os\ndef test_stuck(): os.system({line!r})")
    command = ["prlimit", "--data=unlimited:", sys.executable, "-m", "pytest", "-p", "conftest"]
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).parent)}
    assert subprocess.run(command, cwd=tmp_path, env=env, stdout=subprocess.DEVNULL).returncode == -signal.SIGKILL
    assert written(tmp_path / "cap") == str(4 * 2**20)
    until(lambda: not is_running(written(tmp_path / "pid")))
