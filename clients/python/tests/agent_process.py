"""Runs the built agent as a process, and lets tests inspect the processes that it starts."""

import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
AGENT = ROOT / "dist/guestwire-agent.cjs"
CLI = ["node", "--", str(ROOT / "dist/guestwire.js")]


class Agent:
    def __init__(self, *flags):
        self.folder = Path(tempfile.mkdtemp(prefix="guestwire-test-")).resolve()
        self.socket = str(self.folder / "agent.sock")
        self.target = f"unix:{self.socket}"
        self.workspace = self.folder / "workspace"
        self._flags = ["--listen", self.target, "--workspace", self.workspace, *flags]
        self.start()

    def start(self):
        log = self.folder / "log"
        with log.open("w") as stderr:
            self._process = subprocess.Popen(["node", "--", AGENT, *self._flags], stderr=stderr)

        def ready():
            assert self._process.poll() is None, log.read_text()
            return [line for line in log.read_text().split("\n")[:-1] if '"event":"ready"' in line]

        self.addresses = json.loads(until(ready)[0])["addresses"]

    def end(self):
        self._process.terminate()
        self._process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.end()
        shutil.rmtree(self.folder)


def until(condition):
    """Waits for a condition. It has no deadline, and relies on the test's own time limit."""
    while not (value := condition()):
        time.sleep(0.02)
    return value


def written(path):
    return until(lambda: path.exists() and path.read_text().endswith("\n") and path.read_text().strip())


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
