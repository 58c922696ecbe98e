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
# So that one backend, by changing its id again and again, cannot push all others out.
_MAX_INSTANCES_EACH = 8
_MAX_NAME_BYTES = 32
_MAX_INSTANCE_ID_LENGTH = 128


@dataclass(slots=True, eq=False)
class _Known:
    name: bytes
    arrived_call: int = 0
    closed: bool = False


_known_under: dict[str, list[_Known]] = {}
"""By instance id, with the one that was changed last at the end. Each list has its oldest connection first."""
_lock = threading.RLock()
"""Clients may run on several event loops."""
if hasattr(os, "register_at_fork"):
    # A child that is forked while another thread has the lock would wait for it for ever.
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Witness:
    """One connection's part in that."""

    def __init__(self, greeting: pb.Greeting) -> None:
        name = greeting.connection_name
        self._own = _Known(name) if 0 < len(name) <= _MAX_NAME_BYTES else None
        self._instance_id = greeting.instance_id
        self._earlier_ids: list[str] = []
        """The other instance ids under which this connection is filed."""
        with _lock:
            others = list(_known_under.get(self._instance_id, ()))
            self.file()
        self._told_whole = [other for other in others if other.closed]
        """Those in `history` that had closed, of which there is no more to tell."""
        connections = [pb.KnownConnection(name=other.name, arrived_call=other.arrived_call) for other in others]
        self.history = pb.History(instance_id=self._instance_id, connections=connections) if others else None
        """What each call is to tell, until the backend has accepted one."""

    def arrived(self, call: int) -> None:
        """The backend has got the OPEN of this call, and of all before it."""
        if self._own and call > self._own.arrived_call:
            self._own.arrived_call = call

    def accepted(self) -> None:
        """The backend has read the history and kept its instance id, so this connection stands for the earlier ones."""
        if self._own:
            _forget_under(self._instance_id, self._told_whole)
        self.history, self._told_whole = None, []

    def renewed(self, instance_id: str) -> None:
        """What is known under the old id is kept, since the same snapshot may be restored again."""
        if self._own:
            self._earlier_ids.append(self._instance_id)
            if len(self._earlier_ids) >= _MAX_INSTANCES_EACH:
                _forget_under(self._earlier_ids.pop(0), [self._own])
        self._instance_id, self._told_whole = instance_id, []
        self.file()

    def closed(self) -> None:
        if self._own:
            self._own.closed = True

    def file(self) -> None:
        """Also before each call, since other connections may have pushed this one out."""
        if not self._own or len(self._instance_id) > _MAX_INSTANCE_ID_LENGTH:
            return
        with _lock:
            if self._own in _known_under.get(self._instance_id, ()):
                return
            connections = _known_under[self._instance_id] = [*_known_under.pop(self._instance_id, ()), self._own]
            if len(connections) > _MAX_CONNECTIONS_EACH:
                # The second oldest goes. The oldest may be the only one from before a restore that is yet to be told.
                del connections[1]
            if len(_known_under) > _MAX_INSTANCES:
                del _known_under[next(iter(_known_under))]


def _forget_under(instance_id: str, connections: list[_Known]) -> None:
    with _lock:
        if kept := [other for other in _known_under.pop(instance_id, ()) if other not in connections]:
            _known_under[instance_id] = kept
