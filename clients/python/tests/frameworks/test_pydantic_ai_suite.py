"""Pydantic AI's own suite for workspace backends, with every optional rule turned on, in real guests."""

import pytest
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite

from guestwire.pydantic_ai import GuestwireWorkspace

pytestmark = [pytest.mark.full, pytest.mark.timeout(1800)]


class TestGuestwire(WorkspaceBackendSuite):
    @pytest.fixture(scope="class")
    @classmethod
    def capability(cls, debian_launcher):
        with GuestwireWorkspace(launcher=debian_launcher, max_guests=1) as capability:
            yield capability

    @pytest.fixture(scope="class")
    @classmethod
    def in_use(cls):
        """A list that holds the backend whose guest is running, if there is one. The tests share that guest."""
        return []

    @pytest.fixture
    async def backend(self, capability, in_use):
        if not in_use:
            in_use.append(capability.backend())
        # This first call boots the guest, so that the boot does not count against the suite's own time limits.
        await in_use[0].working_dir()
        return in_use[0]

    @pytest.fixture
    async def fresh_backend(self, capability, in_use):
        """Ends the shared guest first, so that only one runs at a time."""
        if in_use:
            await capability.destroy(in_use.pop().ref)

        def build():
            in_use.append(capability.backend())
            return in_use[0]

        return build

    @pytest.fixture
    def attach_backend(self, capability):
        return capability.backend

    @pytest.fixture
    def destroy_environment(self, capability, in_use):
        async def destroy(backend):
            in_use.remove(backend)
            await capability.destroy(backend.ref)

        return destroy
