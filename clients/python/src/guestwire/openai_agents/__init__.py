"""Guests as the sandboxes of the OpenAI Agents SDK. See docs/openai-agents.md."""

from .._extras import needs_extra

with needs_extra("openai-agents"):
    from ._client import GuestwireSandboxClient, GuestwireSandboxClientOptions
    from ._session import GuestwireSandboxSession, GuestwireSandboxSessionState

__all__ = [
    "GuestwireSandboxClient",
    "GuestwireSandboxClientOptions",
    "GuestwireSandboxSession",
    "GuestwireSandboxSessionState",
]
