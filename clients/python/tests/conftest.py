import contextlib
import functools

import pytest
from agent_process import Agent
from confinement import confine
from debian_image import debian_guest, debian_launcher, debian_root  # noqa: F401
from scripted_backend import OFFER, scripted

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


@pytest.fixture(params=["frames", "http2"])
def wire(request):
    return request.param


@pytest.fixture
def backend(wire):
    """Makes a scripted backend. A test that uses this fixture runs twice: in frames, and over HTTP/2."""
    return functools.partial(scripted, wire)


@pytest.fixture
def each_wire(wire, monkeypatch):
    """Runs a test against the real agent twice: in frames, and over HTTP/2.

    A client asks for frames with a setting in its first bytes, the offer. For HTTP/2, this fixture replaces that
    setting with one that the agent does not know.
    """
    if wire == "http2":
        monkeypatch.setattr("guestwire._transport.frames.OFFER", OFFER.replace(b"\xf6\x77", b"\xf6\x78"))


@pytest.fixture
def fails():
    @contextlib.contextmanager
    def failing(code, words="", **facts):
        with pytest.raises(guestwire.VMError) as caught:
            yield caught
        assert (caught.value.code, words in caught.value.message) == (code, True), caught.value
        assert {name: getattr(caught.value.detail, name) for name in facts} == facts

    return failing
