import os
import re
import shlex
import subprocess
import sys

import pytest
from agent_process import CLI, ROOT, Agent


@pytest.mark.timeout(900)
def test_the_driver_passes_every_client_case(tmp_path):
    (token := tmp_path / "token").write_text("sesame\n")
    driver = shlex.join([sys.executable, str(ROOT / "clients/python/driver/main.py")])
    # A driver starts for each case, and without cached bytecode most of its time goes to compiling.
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(tmp_path / "bytecode")}
    with Agent("--token-file", token) as agent:
        flags = ["--target", agent.target, "--token-file", token, "--exclusive", "--client", driver]
        run = subprocess.run([*CLI, "conformance", *flags], capture_output=True, text=True, env=env)
    assert run.returncode == 0, run.stdout + run.stderr
    # The suite reports a case as unsupported if the agent or the driver lacks something. An agent that is not root
    # cannot change user. Any other such line means that the driver is incomplete.
    assert not re.findall(r'.* unsupported +client/(?!.*\(does not declare "user"\)).*', run.stdout)
