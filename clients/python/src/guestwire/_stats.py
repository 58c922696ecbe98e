"""The guest's use of resources. `StatsResponse` in system.proto documents each field."""

import dataclasses
from datetime import datetime
from typing import Any, TypeVar

from ._convert import to_time
from .v1 import system_pb2

T = TypeVar("T", "MemoryStats", "CpuStats", "DiskStats", "AgentStats", "Stats")


@dataclasses.dataclass(frozen=True, slots=True)
class MemoryStats:
    total_bytes: int
    available_bytes: int
    free_bytes: int
    cached_bytes: int
    swap_total_bytes: int
    swap_free_bytes: int


@dataclasses.dataclass(frozen=True, slots=True)
class CpuStats:
    """CPU time since boot, in clock ticks summed over all CPUs. For the usage, subtract two readings."""

    count: int
    ticks_per_second: int
    user_ticks: int
    nice_ticks: int
    system_ticks: int
    idle_ticks: int
    iowait_ticks: int
    interrupt_ticks: int
    steal_ticks: int


@dataclasses.dataclass(frozen=True, slots=True)
class DiskStats:
    path: str
    type: str
    total_bytes: int
    used_bytes: int
    available_bytes: int
    total_inodes: int
    free_inodes: int
    workspace: bool


@dataclasses.dataclass(frozen=True, slots=True)
class AgentStats:
    uptime_ms: int
    resident_bytes: int
    budget_used_bytes: int
    running: int
    finished: int
    connections: int
    uploads: int
    tunnels: int
    pid: int
    restarts: int


@dataclasses.dataclass(frozen=True, slots=True)
class Stats:
    time: datetime
    uptime_ms: int
    memory: MemoryStats
    cpu: CpuStats
    load1: float
    load5: float
    load15: float
    oom_kills: int
    disks: tuple[DiskStats, ...]
    agent: AgentStats


def to_stats(message: system_pb2.StatsResponse) -> Stats:
    return _copy(
        Stats,
        message,
        time=to_time(message.time),
        memory=_copy(MemoryStats, message.memory),
        cpu=_copy(CpuStats, message.cpu),
        disks=tuple(_copy(DiskStats, disk) for disk in message.disks),
        agent=_copy(AgentStats, message.agent),
    )


def _copy(kind: type[T], message: object, **converted: Any) -> T:
    return kind(**{field.name: getattr(message, field.name) for field in dataclasses.fields(kind)} | converted)
