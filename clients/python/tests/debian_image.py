"""Fixtures for the Debian guest in which the frameworks' own suites run. Tests that use them belong in the full tier.

Those suites add users and write system paths, so they must never get an agent that sees this machine's root.
"""

import os
import subprocess

import pytest
from agent_process import CLI, ROOT

import guestwire


@pytest.fixture(scope="session")
def debian_root():
    """The image's root folder. Its default user is `guest`, who may use sudo. The first run makes it, as root."""
    command = ["node", "--import", "tsx", "packages/front-ends/vm/test/frameworks-image-main.ts"]
    return subprocess.check_output(command, cwd=ROOT, text=True).strip()


@pytest.fixture(scope="session")
def debian_launcher(request):
    """The command that boots the image. GUESTWIRE_TEST_DEBIAN_LAUNCHER may hold a quicker shell line to use instead."""
    if line := os.environ.get("GUESTWIRE_TEST_DEBIAN_LAUNCHER"):
        return ["sh", "-c", line]
    return [*CLI, "vm", "start", "--image", request.getfixturevalue("debian_root")]


@pytest.fixture(scope="module")
def debian_guest(debian_launcher):
    with guestwire.launch(debian_launcher) as vm:
        yield vm
