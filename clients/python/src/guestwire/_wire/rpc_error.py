import asyncio

from connectrpc.code import Code
from connectrpc.errors import ConnectError

from .._convert import to_error
from .._errors import VMError, broken, fresh
from .._tables import CODE_BY_HTTP_STATUS, CODE_BY_RPC_STATUS, NEWER_CODE_BY_RPC_STATUS
from ..v1 import errors_pb2
from .codec import decode

MAX_ERROR_BYTES = 1 << 20
MAX_MESSAGE_CHARS = 8192


def error_of_http_status(status: int) -> VMError:
    code = CODE_BY_HTTP_STATUS.get(status, "PROTOCOL_ERROR")
    return VMError(code, f"the answer was HTTP {status}, and not an agent's: check the target and any proxy")


def error_of(failure: ConnectError, http_status: int) -> VMError:
    """Converts the Connect runtime's error. The runtime also wraps a task's cancellation, which is raised again."""
    cause = failure.__cause__
    if isinstance(cause, asyncio.CancelledError):
        raise cause from None
    if isinstance(cause, VMError):
        return fresh(cause)
    if cause or not isinstance(failure.message, str):
        return broken(f"its answer cannot be read ({cause!r:.200})")

    words = failure.message[:MAX_MESSAGE_CHARS] or failure.code.value
    for each in failure.details:
        if each.type_name == errors_pb2.ErrorDetail.DESCRIPTOR.full_name:
            fallback = NEWER_CODE_BY_RPC_STATUS.get(failure.code, "INTERNAL")
            try:
                return to_error(words, decode(errors_pb2.ErrorDetail, each.message_bytes), fallback)
            except VMError:
                return broken(f"the detail of its error cannot be read ({words})")
    # The runtime's own refusals of a stream's message: one that is too large, or compressed.
    if http_status == 200 and failure.code in (Code.RESOURCE_EXHAUSTED, Code.INTERNAL):
        return broken(words)
    return VMError(CODE_BY_RPC_STATUS.get(failure.code, "INTERNAL"), words)
