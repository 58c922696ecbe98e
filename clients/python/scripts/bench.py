"""A contender in the benchmark. For each line on stdin it does one round, and prints the figure as a JSON number."""

import argparse
import asyncio
import functools
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import guestwire
from guestwire import aio


class Checker:
    """Verifies that the output is `block`, repeated for `total` bytes."""

    def __init__(self, block: bytes, total: int) -> None:
        self._block, self._total, self._seen = block, total, 0
        self._begun = time.perf_counter()

    def add(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            offset = self._seen % len(self._block)
            part = rest[: len(self._block) - offset]
            if not self._block.startswith(part, offset):
                sys.exit(f"the bytes are wrong after {self._seen}")
            self._seen += len(part)
            rest = rest[len(part) :]

    def mib_per_second(self, record: guestwire.Record) -> float:
        if not record.ok or self._seen != self._total:
            sys.exit(f"{self._seen} of {self._total} bytes came, and the program {record.exit}")
        return self._total / 2**20 / (time.perf_counter() - self._begun)


def exec_blocking(vm: guestwire.VM, options: argparse.Namespace) -> float:
    times = []
    for _ in range(options.calls):
        begun = time.perf_counter()
        vm.exec(["/bin/true"]).check()
        times.append(time.perf_counter() - begun)
    return statistics.median_low(times) * 1000


async def exec_asyncio(vm: aio.VM, options: argparse.Namespace) -> float:
    times = []
    for _ in range(options.calls):
        begun = time.perf_counter()
        (await vm.exec(["/bin/true"])).check()
        times.append(time.perf_counter() - begun)
    return statistics.median_low(times) * 1000


def stream_blocking(vm: guestwire.VM, options: argparse.Namespace) -> float:
    checker = Checker(options.block.read_bytes(), options.bytes)
    with vm.spawn(options.argv) as child:
        for data in child.stdout.chunks():
            checker.add(data)
        return checker.mib_per_second(child.result())


async def stream_asyncio(vm: aio.VM, options: argparse.Namespace) -> float:
    checker = Checker(options.block.read_bytes(), options.bytes)
    async with vm.spawn(options.argv) as child:
        async for data in child.stdout.chunks():
            checker.add(data)
        return checker.mib_per_second(await child.result())


def prepare(options: argparse.Namespace) -> Callable[[], float]:
    token = os.environ.get("GUESTWIRE_TOKEN") or None
    if options.api == "blocking":
        return functools.partial(options.blocking, guestwire.connect(options.target, token=token), options)
    loop = asyncio.new_event_loop()
    vm = loop.run_until_complete(aio.connect(options.target, token=token))
    return lambda: loop.run_until_complete(options.asyncio(vm, options))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("api", choices=["blocking", "asyncio"])
    workloads = parser.add_subparsers(required=True)
    latency = workloads.add_parser("exec", help="the median milliseconds of /bin/true")
    latency.add_argument("calls", type=int)
    latency.set_defaults(blocking=exec_blocking, asyncio=exec_asyncio)
    rate = workloads.add_parser("stream", help="the MiB a second of a program's stdout")
    rate.add_argument("block", type=Path, help="a file that holds what the program prints over and over")
    rate.add_argument("bytes", type=int, help="how much it prints")
    rate.add_argument("argv", nargs=argparse.REMAINDER)
    rate.set_defaults(blocking=stream_blocking, asyncio=stream_asyncio)
    return parser.parse_args()


if __name__ == "__main__":
    one_round = prepare(parse_arguments())
    for _ in sys.stdin:
        print(one_round(), flush=True)
