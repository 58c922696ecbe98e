from __future__ import annotations

import uuid
from typing import TYPE_CHECKING, Annotated, Literal

from agents.sandbox.manifest import Manifest
from agents.sandbox.session.dependencies import Dependencies
from agents.sandbox.session.manager import Instrumentation
from agents.sandbox.session.sandbox_client import BaseSandboxClient, BaseSandboxClientOptions
from agents.sandbox.session.sandbox_session import SandboxSession
from agents.sandbox.session.sandbox_session_state import SandboxSessionState
from agents.sandbox.snapshot import SnapshotBase, SnapshotSpec, resolve_snapshot
from pydantic import ConfigDict, Field

from .. import aio
from .._errors import invalid
from .._guest_source import GuestOptions, GuestSource
from .._keywords import check_keywords
from ._session import GuestwireSandboxSession, GuestwireSandboxSessionState, refuse_mounts

if TYPE_CHECKING:
    from typing_extensions import Unpack


class GuestwireSandboxClientOptions(BaseSandboxClientOptions):
    """`exposed_ports` are the guest's ports that `resolve_exposed_port` may forward to this host's loopback."""

    model_config = ConfigDict(extra="forbid")

    type: Literal["guestwire"] = "guestwire"
    exposed_ports: tuple[Annotated[int, Field(ge=1, le=65535)], ...] = ()


class GuestwireSandboxClient(BaseSandboxClient[GuestwireSandboxClientOptions | None]):
    """Launches a guest for each session or, with `target`, runs every session in that guest.

    The source of guests is configured here and never saved, so a session's state holds no token and no command.
    `max_snapshot_bytes` limits how much a guest can make the host store for one snapshot.
    """

    backend_id = "guestwire"
    supports_default_options = True

    def __init__(
        self,
        *,
        max_snapshot_bytes: int = 4 << 30,
        instrumentation: Instrumentation | None = None,
        dependencies: Dependencies | None = None,
        **guest: Unpack[GuestOptions],
    ) -> None:
        check_keywords(guest, GuestOptions, "max_snapshot_bytes", "instrumentation", "dependencies")
        if not isinstance(max_snapshot_bytes, int) or max_snapshot_bytes < 1:
            raise invalid("max_snapshot_bytes", f"is {max_snapshot_bytes!r}: give a whole number of 1 or more")
        self._source = GuestSource(**guest)
        self._max_snapshot_bytes = max_snapshot_bytes
        self._instrumentation = instrumentation
        self._dependencies = dependencies
        self._open_guests: dict[uuid.UUID, aio.VM] = {}

    async def create(
        self,
        *,
        snapshot: SnapshotSpec | SnapshotBase | None = None,
        manifest: Manifest | None = None,
        options: GuestwireSandboxClientOptions | None = None,
    ) -> SandboxSession:
        """Creates a session, which gets its guest when it is started."""
        session_id = uuid.uuid4()
        state = GuestwireSandboxSessionState(
            session_id=session_id,
            manifest=self._validate_manifest_for_create(manifest or Manifest()),
            snapshot=resolve_snapshot(snapshot, str(session_id)),
            exposed_ports=options.exposed_ports if options else (),
        )
        return self._session_for(state)

    async def resume(self, state: SandboxSessionState) -> SandboxSession:
        """Resumes a session in its guest if that still exists, and otherwise in a new guest, from its snapshot."""
        if not isinstance(state, GuestwireSandboxSessionState):
            raise TypeError(f"this client cannot resume a session of the type {state.type!r}")
        state.assert_path_grants_rebound()
        return self._session_for(state)

    async def delete(self, session: SandboxSession) -> SandboxSession:
        """Stops a guest that was launched. A target's guest keeps running, and keeps the workspace's files."""
        if not isinstance(session._inner, GuestwireSandboxSession):
            raise TypeError(f"this client cannot delete a session of the type {session.state.type!r}")
        await session._inner.shutdown()
        return session

    def deserialize_session_state(self, payload: dict[str, object]) -> SandboxSessionState:
        return self._deserialize_session_state_payload(payload, GuestwireSandboxSessionState)

    def _session_for(self, state: GuestwireSandboxSessionState) -> SandboxSession:
        refuse_mounts(state.manifest)
        inner = GuestwireSandboxSession(state, self._source, self._open_guests, self._max_snapshot_bytes)
        return self._wrap_session(inner, instrumentation=self._instrumentation)
