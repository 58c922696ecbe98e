"""Inspect's own checks of a sandbox provider, unchanged, in a real guest."""

import pytest
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from guestwire import aio
from guestwire.inspect import GuestwireSandbox

pytestmark = [pytest.mark.full, pytest.mark.anyio, pytest.mark.timeout(1800)]


@pytest.fixture
async def sandbox_env(debian_guest):
    """The checks share one guest, as they do in Inspect's own run of them."""
    async with aio.connect(debian_guest.target) as vm:
        yield GuestwireSandbox(vm)
