from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.workspaces import WorkspaceRef

from .._errors import invalid
from .._guest_source import GuestOptions, GuestSource
from .._keywords import check_keywords
from ._backend import GuestwireWorkspaceBackend, Settings
from ._guests import Guests

if TYPE_CHECKING:
    from pydantic_ai import RunContext
    from typing_extensions import Self, Unpack


class GuestwireWorkspace(AbstractCapability[Any]):
    """Gives each new conversation its own guest or, with `target`, gives all of them that guest.

    A guest outlives its run, so that a later run can continue in it. It is stopped by `destroy`, by `aclose`, or when
    this process ends. `max_guests` limits how many are alive at once, and `max_output_bytes` limits one command's
    output.
    """

    def __init__(
        self,
        *,
        user: str | None = None,
        env: Mapping[str, str] | None = None,
        max_output_bytes: int = 10 << 20,
        max_guests: int = 16,
        **guest: Unpack[GuestOptions],
    ) -> None:
        super().__init__()
        check_keywords(guest, GuestOptions, "user", "env", "max_output_bytes", "max_guests")
        for name, limit in ("max_output_bytes", max_output_bytes), ("max_guests", max_guests):
            if not isinstance(limit, int) or limit < 1:
                raise invalid(name, f"is {limit!r}: give a whole number of 1 or more")
        self._guests = Guests(GuestSource(**guest), max_guests)
        self._settings = Settings(user, dict(env or {}), max_output_bytes)

    # Compare by identity. The base class is a dataclass, whose comparison would make all instances equal.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def get_workspace(self, ctx: RunContext[Any], *, ref: WorkspaceRef | None) -> GuestwireWorkspaceBackend | None:
        return self.backend(ref) if ref is None or self._guests.owns(ref) else None

    def backend(self, ref: WorkspaceRef | None = None) -> GuestwireWorkspaceBackend:
        """Returns the workspace that `ref` names, or a new one, for use outside a run or as a run's `workspace`."""
        return GuestwireWorkspaceBackend(self._guests, self._settings, ref)

    async def destroy(self, ref: WorkspaceRef | None) -> None:
        """Stops the guest that was launched for `ref`, if it still exists. A target's guest is left running.

        `ref` is None for a run that never used its workspace, and then there is nothing to stop.
        """
        if ref is not None:
            await self._guests.destroy(ref)

    async def aclose(self) -> None:
        """Stops every guest that this object launched.

        In a target's guest, it stops only what commands left running.
        """
        await self._guests.close()

    def close(self) -> None:
        """The blocking form of `aclose`, for a program that uses `run_sync`."""
        self._guests.close_blocking()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
