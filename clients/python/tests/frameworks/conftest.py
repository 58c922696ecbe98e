"""Set-up for the adapters' tests, which run in frameworks/.venv. It turns off every framework's telemetry."""

import os

import pytest
from launchers import agent_launcher

os.environ.update(
    INSPECT_EVAL_CTL_SERVER="false",
    INSPECT_TELEMETRY="",
    LANGCHAIN_TRACING_V2="false",
    LANGSMITH_TRACING="false",
    LANGSMITH_TRACING_V2="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    OTEL_SDK_DISABLED="true",
)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture
def guests(tmp_path_factory):
    return Guests(tmp_path_factory.mktemp("guests"))


class Guests:
    """Has a launcher that starts agents on this machine in place of guests, and counts those that are running."""

    def __init__(self, folder):
        self.launcher = agent_launcher(folder)
        self._folder = folder

    def alive(self):
        return len(list(self._folder.glob("guest-*")))
