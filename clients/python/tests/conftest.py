import contextlib

import pytest
from agent_process import Agent
from confinement import confine

import guestwire


def pytest_sessionstart():
    confine()


@pytest.fixture(scope="session")
def agent():
    with Agent() as started:
        yield started


@pytest.fixture
def vm(agent):
    with guestwire.connect(agent.target) as connected:
        yield connected


@pytest.fixture
def fails():
    @contextlib.contextmanager
    def failing(code, words="", **facts):
        with pytest.raises(guestwire.VMError) as caught:
            yield caught
        assert (caught.value.code, words in caught.value.message) == (code, True), caught.value
        assert {name: getattr(caught.value.detail, name) for name in facts} == facts

    return failing
