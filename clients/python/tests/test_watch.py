import asyncio
import os
import time

import pytest
from agent_process import Agent

import guestwire
from guestwire import aio


def test_a_busy_caller_keeps_its_watch(tmp_path):
    with Agent("--watch-idle-ms", "1500") as agent, guestwire.connect(agent.target) as vm:
        watch = vm.files.watch(tmp_path)
        (tmp_path / os.fsdecode(b"\xff")).mkdir()
        time.sleep(2)
        event = next(iter(watch))
        assert (event.type, os.fsencode(event.path), event.cursor) == ("created", b"\xff", watch.cursor)
        watch.close()
        assert list(watch) == []


def test_a_cancelled_wait_loses_nothing(agent, tmp_path):
    async def main():
        async with aio.connect(agent.target) as vm, vm.files.watch(tmp_path) as watch:
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(anext(aiter(watch)), 0.05)
            (tmp_path / "a").mkdir()
            assert (await anext(aiter(watch))).path == "a"

    asyncio.run(main())
