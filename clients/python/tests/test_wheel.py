import os
import re
import subprocess
import sys

from agent_process import ROOT

PROJECT = ROOT / "clients/python"


def test_a_wheel_in_a_new_environment_runs_the_readmes_example(agent, tmp_path):
    def run(*argv, cwd=tmp_path):
        env = {**os.environ, "GUESTWIRE_TARGET": agent.target, "PYTHONPATH": ""}
        return subprocess.check_output(argv, cwd=cwd, env=env, text=True)

    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, cwd=PROJECT)
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    python = tmp_path / "venv/bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile", *tmp_path.glob("*.whl"))

    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (PROJECT / "README.md").read_text(), re.DOTALL))
    assert run(python, "-c", blocks["python"]) == blocks["text"]
    (package,) = tmp_path.glob("venv/lib/*/site-packages/guestwire")
    assert (package / "py.typed").exists()
    assert (package / "_launch/supervisor.sh").exists()
    assert (package / "v1/process_pb2.pyi").exists()
