import asyncio

from connectrpc.code import Code
from connectrpc.errors import ConnectError

from .._convert import to_error
from .._errors import VMError, broken, fresh
from .._records import ErrorCode
from ..v1 import errors_pb2
from .codec import decode

MAX_ERROR_BYTES = 1 << 20
MAX_MESSAGE_CHARS = 8192

# For errors with no detail, which come from a proxy or from the backend's RPC library.
_BY_RPC_STATUS: dict[Code, ErrorCode] = {
    Code.INVALID_ARGUMENT: "INVALID_ARGUMENT",
    Code.FAILED_PRECONDITION: "INVALID_STATE",
    Code.RESOURCE_EXHAUSTED: "QUOTA_EXCEEDED",
    Code.NOT_FOUND: "NOT_FOUND",
    Code.ALREADY_EXISTS: "ALREADY_EXISTS",
    Code.PERMISSION_DENIED: "PERMISSION_DENIED",
    Code.UNAUTHENTICATED: "UNAUTHENTICATED",
    Code.UNIMPLEMENTED: "UNSUPPORTED",
    Code.UNAVAILABLE: "UNAVAILABLE",
    # Without a detail, these three say only that the call was given up. As ABORTED or TIMED_OUT they would seem to say
    # that the execution was stopped.
    Code.CANCELED: "UNAVAILABLE",
    Code.ABORTED: "UNAVAILABLE",
    Code.DEADLINE_EXCEEDED: "UNAVAILABLE",
}
# For an error with a detail whose code is newer than this client. The backend itself sent that, so it is about the
# execution. Rule 1.10 gives this table.
_BY_RPC_STATUS_WITH_DETAIL: dict[Code, ErrorCode] = {
    **_BY_RPC_STATUS,
    Code.CANCELED: "INTERNAL",
    Code.ABORTED: "ABORTED",
    Code.DEADLINE_EXCEEDED: "TIMED_OUT",
    Code.DATA_LOSS: "INTERRUPTED",
}
_BY_HTTP_STATUS: dict[int, ErrorCode] = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    413: "QUOTA_EXCEEDED",
    **dict.fromkeys((404, 501, 505), "UNSUPPORTED"),
    **dict.fromkeys((408, 429, 502, 503, 504), "UNAVAILABLE"),
}


def error_of_http_status(status: int) -> VMError:
    code = _BY_HTTP_STATUS.get(status, "PROTOCOL_ERROR")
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
            fallback = _BY_RPC_STATUS_WITH_DETAIL.get(failure.code, "INTERNAL")
            try:
                return to_error(words, decode(errors_pb2.ErrorDetail, each.message_bytes), fallback)
            except VMError:
                return broken(f"the detail of its error cannot be read ({words})")
    # The runtime's own refusals of a stream's message: one that is too large, or compressed.
    if http_status == 200 and failure.code in (Code.RESOURCE_EXHAUSTED, Code.INTERNAL):
        return broken(words)
    return VMError(_BY_RPC_STATUS.get(failure.code, "INTERNAL"), words)
