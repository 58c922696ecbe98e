"""This file is only type-checked, to prove that the wrappers keep their types. An unneeded ignore fails the check."""

from collections.abc import Iterator

from typing_extensions import assert_type

import guestwire
from guestwire import aio


def blocking() -> None:
    with guestwire.connect("local:", wait=1) as vm:
        assert_type(vm.exec(["true"], timeout=1), guestwire.Result)
        vm.exec(["true"], timeout="1")  # type: ignore[arg-type]
        vm.exec(["true"], timeot=1)  # type: ignore[call-arg]
        assert_type(vm.executions.list(), list[guestwire.Record])
        with vm.spawn(["cat"]) as child:
            assert_type(child, guestwire.Child)
            assert_type(child.wait(), guestwire.Exit)
            assert_type(child.stdout.chunks(), Iterator[bytes])
        with vm.session() as session, vm.files.watch() as watch:
            assert_type(session.spawn("make"), guestwire.Child)
            assert_type(iter(watch), Iterator[guestwire.FileEvent])
        vm.files.sync(".", "app", direction="up")  # type: ignore[arg-type]
        with vm.dial(80) as tunnel:
            assert_type(tunnel, guestwire.Tunnel)


async def asynchronous() -> None:
    async with aio.connect("local:") as vm:
        assert_type(await vm.spawn(["cat"]), aio.Child)
        async with vm.terminal() as terminal:
            assert_type(terminal, aio.Terminal)
