"""Lets a backend detect that it was restored from a snapshot.

The backend names each connection, and counts the calls that arrive on it. This process records those names and counts
for each backend instance, and sends them as the History on a new connection. A restored backend has the same instance
id as before, but does not know some connection or call in that history. It then takes a new instance id, which stops
retries from running a second time.

All clients in the process share the records, so a client that is created after the restore, or that connects to a
clone, can reveal it too.
"""

import os
import threading
from dataclasses import dataclass

from ..v1 import frames_pb2 as pb

_MAX_INSTANCES = 16_384
_MAX_CONNECTIONS_EACH = 16
# A connection is listed under at most this many ids, so a backend cannot evict all others by changing its id often.
_MAX_INSTANCES_EACH = 8
_MAX_NAME_BYTES = 32
_MAX_INSTANCE_ID_LENGTH = 128


@dataclass(slots=True, eq=False)
class _SeenConnection:
    name: bytes
    arrived_call: int = 0
    closed: bool = False


_seen_by_instance: dict[str, list[_SeenConnection]] = {}
"""The connections to each instance id, oldest first. The most recently changed instance is last."""
_lock = threading.RLock()
"""Guards the records, since clients may run on several threads, each with its own event loop."""
if hasattr(os, "register_at_fork"):
    # Otherwise a child that is forked while another thread holds the lock would wait for it for ever.
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class HistoryTracker:
    """Records one connection, and holds the history to send on it."""

    def __init__(self, greeting: pb.Greeting) -> None:
        name = greeting.connection_name
        self._own = _SeenConnection(name) if 0 < len(name) <= _MAX_NAME_BYTES else None
        self._instance_id = greeting.instance_id
        self._earlier_ids: list[str] = []
        """The previous instance ids under which this connection is still listed."""
        with _lock:
            others = list(_seen_by_instance.get(self._instance_id, ()))
            self.register()
        self._closed_in_history = [other for other in others if other.closed]
        """The connections in `history` that had already closed, so their counts are final."""
        connections = [pb.KnownConnection(name=other.name, arrived_call=other.arrived_call) for other in others]
        self.history = pb.History(instance_id=self._instance_id, connections=connections) if others else None
        """Sent with every OPEN, until the backend has accepted a call."""

    def arrived(self, call: int) -> None:
        """Records that the backend has received the OPEN of this call, and so of all earlier calls."""
        if self._own and call > self._own.arrived_call:
            self._own.arrived_call = call

    def accepted(self) -> None:
        """Called when DATA arrives, which shows that the backend has checked the history.

        Its closed connections can be forgotten: any later restore that loses them loses this connection too.
        """
        if self._own:
            _forget_under(self._instance_id, self._closed_in_history)
        self.history, self._closed_in_history = None, []

    def renewed(self, instance_id: str) -> None:
        """Lists this connection under the new id. The old id's entries stay, as its snapshot may be restored again."""
        if self._own:
            self._earlier_ids.append(self._instance_id)
            if len(self._earlier_ids) >= _MAX_INSTANCES_EACH:
                _forget_under(self._earlier_ids.pop(0), [self._own])
        self._instance_id, self._closed_in_history = instance_id, []
        self.register()

    def closed(self) -> None:
        if self._own:
            self._own.closed = True

    def register(self) -> None:
        """Lists this connection. It runs before each call, since other connections may have evicted this one."""
        if not self._own or len(self._instance_id) > _MAX_INSTANCE_ID_LENGTH:
            return
        with _lock:
            if self._own in _seen_by_instance.get(self._instance_id, ()):
                return
            connections = _seen_by_instance[self._instance_id] = [
                *_seen_by_instance.pop(self._instance_id, ()),
                self._own,
            ]
            if len(connections) > _MAX_CONNECTIONS_EACH:
                # Evict the second oldest. The oldest may be the only evidence of a restore that is not yet reported.
                del connections[1]
            if len(_seen_by_instance) > _MAX_INSTANCES:
                del _seen_by_instance[next(iter(_seen_by_instance))]


def _forget_under(instance_id: str, connections: list[_SeenConnection]) -> None:
    with _lock:
        if kept := [other for other in _seen_by_instance.pop(instance_id, ()) if other not in connections]:
            _seen_by_instance[instance_id] = kept
