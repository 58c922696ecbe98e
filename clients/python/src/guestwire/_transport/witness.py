"""What this process has seen of each backend instance.

A new connection tells the backend, which so learns that it was restored from a snapshot: it has the same instance id,
and does not know of a connection or a call that took place. All clients in the process share this, so that a client
made after the restore, or one of a clone, tells it too.
"""

import os
import threading
from dataclasses import dataclass

from ..v1 import frames_pb2 as pb

_MAX_INSTANCES = 16_384
_MAX_CONNECTIONS_EACH = 16
_MAX_NAME_BYTES = 32
_MAX_INSTANCE_ID_LENGTH = 128


@dataclass(slots=True, eq=False)
class _Known:
    name: bytes
    arrived_call: int = 0
    closed: bool = False


_known_under: dict[str, list[_Known]] = {}
"""By instance id, with the one that was used last at the end. Each list has its oldest connection first."""
_lock = threading.Lock()
"""Clients may run on several event loops."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Witness:
    """One connection's part in that."""

    def __init__(self, greeting: pb.Greeting) -> None:
        name = greeting.connection_name
        self._own = _Known(name) if 0 < len(name) <= _MAX_NAME_BYTES else None
        self._instance_id = greeting.instance_id
        self._had_calls = False
        with _lock:
            others = list(_known_under.get(self._instance_id, ()))
        self._told_whole = [other for other in others if other.closed]
        """Those in `history` that had closed, of which there is no more to tell."""
        connections = [pb.KnownConnection(name=other.name, arrived_call=other.arrived_call) for other in others]
        self.history = pb.History(instance_id=self._instance_id, connections=connections) if others else None
        """What each call is to tell, until the backend has accepted one."""

    def calling(self) -> None:
        """A call is about to be sent."""
        if not self._had_calls:
            self._had_calls = True
            self._file()

    def arrived(self, call: int) -> None:
        """The backend has got the OPEN of this call, and of all before it."""
        if self._own and call > self._own.arrived_call:
            self._own.arrived_call = call

    def accepted(self) -> None:
        """The backend has read the history and kept its instance id, so this connection stands for the earlier ones."""
        if self._own and self._told_whole:
            with _lock:
                connections = _known_under.get(self._instance_id, [])
                connections[:] = [other for other in connections if other not in self._told_whole]
        self.history, self._told_whole = None, []

    def renewed(self, instance_id: str) -> None:
        """What is known under the old id is kept, since the same snapshot may be restored again."""
        self._instance_id, self._told_whole = instance_id, []
        if self._had_calls:
            self._file()

    def closed(self) -> None:
        if self._own:
            self._own.closed = True

    def _file(self) -> None:
        if not self._own or len(self._instance_id) > _MAX_INSTANCE_ID_LENGTH:
            return
        with _lock:
            connections = _known_under[self._instance_id] = _known_under.pop(self._instance_id, [])
            if self._own not in connections:
                connections.append(self._own)
            if len(connections) > _MAX_CONNECTIONS_EACH:
                # The oldest may be the only one from before a restore that no call has yet told of.
                del connections[1]
            if len(_known_under) > _MAX_INSTANCES:
                del _known_under[next(iter(_known_under))]
