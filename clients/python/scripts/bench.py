"""Measures the client against one target, and prints JSON.

bench.py TARGET exec [--count N] [--warm-up N]
bench.py TARGET stream --bytes N [--crc32 N] -- PROGRAM ARG...
"""

import argparse
import asyncio
import itertools
import json
import os
import statistics
import sys
import time
import zlib

import guestwire
from guestwire import aio

TRUE = ["/bin/true"]
TOKEN = os.environ.get("GUESTWIRE_TOKEN") or None


def exec_blocking(target: str, count: int) -> list[float]:
    with guestwire.connect(target, token=TOKEN) as vm:
        times = [time.perf_counter()]
        for _ in range(count):
            vm.exec(TRUE).check()
            times.append(time.perf_counter())
    return times


async def exec_asyncio(target: str, count: int) -> list[float]:
    async with aio.connect(target, token=TOKEN) as vm:
        times = [time.perf_counter()]
        for _ in range(count):
            (await vm.exec(TRUE)).check()
            times.append(time.perf_counter())
    return times


class Tally:
    def __init__(self, checksum: bool) -> None:
        self.size = self.crc32 = 0
        self.seconds = 0.0
        self._checksum = checksum
        self._begun = time.perf_counter()

    def add(self, data: bytes) -> None:
        self.size += len(data)
        if self._checksum:
            self.crc32 = zlib.crc32(data, self.crc32)

    def end(self, record: guestwire.Record) -> "Tally":
        self.seconds = time.perf_counter() - self._begun
        if not record.ok:
            sys.exit(f"the program did not succeed: {record.status}, {record.exit}")
        return self


def stream_blocking(target: str, argv: list[str], checksum: bool) -> Tally:
    with guestwire.connect(target, token=TOKEN) as vm:
        tally, child = Tally(checksum), vm.spawn(argv, stdin=False)
        child.stderr.close()
        for data in child.stdout.chunks():
            tally.add(data)
        return tally.end(child.result())


async def stream_asyncio(target: str, argv: list[str], checksum: bool) -> Tally:
    async with aio.connect(target, token=TOKEN) as vm:
        tally, child = Tally(checksum), await vm.spawn(argv, stdin=False)
        await child.stderr.close()
        async for data in child.stdout.chunks():
            tally.add(data)
        return tally.end(await child.result())


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--asyncio", action="store_true", help="use the asyncio API")
parser.add_argument("target")
workloads = parser.add_subparsers(dest="workload", required=True)
latency = workloads.add_parser("exec", help="the latency of /bin/true")
latency.add_argument("--count", type=int, default=500)
latency.add_argument("--warm-up", type=int, default=100)
rate = workloads.add_parser("stream", help="the rate of a program's stdout")
rate.add_argument("--bytes", type=int, required=True, help="the size that the output must have")
rate.add_argument("--crc32", type=int, help="the checksum that it must have")
rate.add_argument("argv", nargs="+")
options = parser.parse_args()

cpu_before = time.process_time()
report: dict[str, object]
if options.workload == "exec":
    run = options.target, options.warm_up + options.count
    times = (asyncio.run(exec_asyncio(*run)) if options.asyncio else exec_blocking(*run))[options.warm_up :]
    samples = [(end - start) * 1000 for start, end in itertools.pairwise(times)]
    report = {"medianMs": statistics.median(samples), "samplesMs": samples}
else:
    job = options.target, options.argv, options.crc32 is not None
    tally = asyncio.run(stream_asyncio(*job)) if options.asyncio else stream_blocking(*job)
    if (tally.size, tally.crc32) != (options.bytes, options.crc32 or 0):
        sys.exit(f"the output has {tally.size} bytes with the CRC-32 {tally.crc32}")
    report = {"bytes": tally.size, "seconds": tally.seconds, "mibPerSecond": tally.size / 2**20 / tally.seconds}
print(json.dumps({"cpuSeconds": time.process_time() - cpu_before, **report}))
