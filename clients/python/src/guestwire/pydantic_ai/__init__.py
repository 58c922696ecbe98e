"""Guests as the workspaces of a Pydantic AI agent. See docs/pydantic-ai.md."""

from .._extras import needs_extra

with needs_extra("pydantic-ai"):
    from ._backend import GuestwireWorkspaceBackend
    from ._capability import GuestwireWorkspace

__all__ = ["GuestwireWorkspace", "GuestwireWorkspaceBackend"]
