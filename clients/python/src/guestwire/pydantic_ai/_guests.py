"""Which guest a WorkspaceRef names.

A ref comes back from message history, which the application's own users may have written. So it never holds a target
to dial. Its id is "SOURCE/GUEST": a digest of where the capability gets its guests, and then a random name for a guest
that was launched, or the instance id of the agent at a target.
"""

import functools
import hashlib
import threading
import uuid
from collections.abc import Awaitable, Callable
from typing import TypeVar

from pydantic_ai.workspaces import WorkspaceError, WorkspaceRef, WorkspaceUnavailableError

from .. import aio
from .._blocking.portal import portal
from .._errors import VMError
from .._guest_source import GuestSource
from .._shared_guest import SharedGuest
from .._tasks import await_shielded, background, run_all

T = TypeVar("T")

_PROVIDER = "guestwire"
_AT_TARGET = "target"


class Guests:
    """The guests of one capability."""

    def __init__(self, source: GuestSource, max_guests: int) -> None:
        self.source = source
        digest = hashlib.sha256(repr((source.target, source.launcher, source.image)).encode()).hexdigest()
        self._prefix = f"{digest[:16]}/"
        self._max_guests = max_guests
        self._alive: dict[str, SharedGuest] = {}
        self._closed = False
        self._lock = threading.Lock()

    def owns(self, ref: WorkspaceRef) -> bool:
        return ref.provider == _PROVIDER and ref.id.startswith(self._prefix)

    def new_name(self) -> str:
        return uuid.uuid4().hex if self.source.fresh else _AT_TARGET

    def name_in(self, ref: WorkspaceRef) -> str:
        return ref.id.removeprefix(self._prefix) if self.source.fresh else _AT_TARGET

    def ref_of(self, name: str, vm: aio.VM) -> WorkspaceRef:
        guest = name if self.source.fresh else vm.info.first_instance_id or vm.info.instance_id
        return WorkspaceRef(provider=_PROVIDER, id=self._prefix + guest)

    def find(self, name: str, *, create: bool) -> SharedGuest:
        with self._lock:
            if self._closed:
                raise WorkspaceUnavailableError("this GuestwireWorkspace has been closed")
            if name in self._alive:
                return self._alive[name]
            if self.source.fresh and not create:
                raise WorkspaceUnavailableError("the workspace's guest has ended, or another process launched it")
            if len(self._alive) >= self._max_guests:
                remedy = "call destroy(ref) for the workspaces that are done, or raise max_guests"
                raise WorkspaceError(f"{len(self._alive)} guests are alive, which is the limit: {remedy}")
            return self._alive.setdefault(name, SharedGuest())

    async def open(self, name: str, guest: SharedGuest) -> aio.VM:
        if self._alive.get(name) is not guest:
            raise WorkspaceUnavailableError("the workspace's guest failed to launch")
        try:
            return await self.source.open()
        except VMError:
            # No ref is handed out for a guest that failed to launch, so nobody else could remove it from the table.
            with self._lock:
                if self.source.fresh and self._alive.get(name) is guest:
                    del self._alive[name]
            raise

    async def destroy(self, ref: WorkspaceRef) -> None:
        if not self.owns(ref):
            raise ValueError(f"{ref} is not a workspace of this GuestwireWorkspace")
        if self.source.fresh:
            with self._lock:
                guest = self._alive.pop(self.name_in(ref), None)
            if guest:
                await guest.aclose()

    async def close(self) -> None:
        with self._lock:
            self._closed = True
            guests = list(self._alive.values())
        await await_shielded(background(run_all([guest.aclose for guest in guests], len(guests))))

    def close_blocking(self) -> None:
        portal().run(self.close)


class Attachment:
    """Connects one backend to its guest, and turns the loss of that guest into the framework's error."""

    def __init__(self, guests: Guests, ref: WorkspaceRef | None) -> None:
        self._guests = guests
        self._name = guests.new_name() if ref is None else guests.name_in(ref)
        self._ref = ref
        self._guest: SharedGuest | None = None

    @property
    def ref(self) -> WorkspaceRef | None:
        # A launch survives its caller's cancellation, so the guest can exist although no call has reached it.
        if self._ref is None and self._guests.source.fresh and self._guest and self._guest.vm:
            self._ref = self._guests.ref_of(self._name, self._guest.vm)
        return self._ref

    async def call(self, work: Callable[[aio.VM], Awaitable[T]]) -> T:
        guest = self._guest = self._guests.find(self._name, create=self.ref is None)

        async def checked(vm: aio.VM) -> T:
            if self.ref is None:
                # The connection to a target is shared, and may not know yet that a different guest is there now.
                await vm.refresh_info()
                self._ref = self._ref or self._guests.ref_of(self._name, vm)
            self._check_identity(vm)
            try:
                return await work(vm)
            finally:
                self._check_identity(vm)

        try:
            return await guest.arun(functools.partial(self._guests.open, self._name, guest), checked)
        except VMError as error:
            cause = error.detail.result.record.cause if error.detail.result else None
            if guest.closed or error.code == "UNAVAILABLE" or cause in ("shutdown", "expiry"):
                raise WorkspaceUnavailableError(error.message) from error
            if error.code == "INVALID_ARGUMENT" and not isinstance(error, OSError):
                raise ValueError(error.message) from error
            raise

    def _check_identity(self, vm: aio.VM) -> None:
        if self._guests.ref_of(self._name, vm) != self.ref:
            raise WorkspaceUnavailableError(f"the guest at {vm.target} is not the one that this workspace was in")
