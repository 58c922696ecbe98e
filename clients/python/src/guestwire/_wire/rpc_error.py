import base64
import json
from typing import Any

from .._convert import to_error
from .._errors import ErrorCode, VMError, broken
from ..v1 import errors_pb2
from .codec import decode

MAX_ERROR_BYTES = 1 << 20
_MAX_MESSAGE_CHARS = 8192

# For errors with no detail, which come from a proxy or from the backend's RPC library.
_BY_RPC_STATUS: dict[str, ErrorCode] = {
    "invalid_argument": "INVALID_ARGUMENT",
    "failed_precondition": "INVALID_STATE",
    "resource_exhausted": "QUOTA_EXCEEDED",
    "not_found": "NOT_FOUND",
    "already_exists": "ALREADY_EXISTS",
    "permission_denied": "PERMISSION_DENIED",
    "unauthenticated": "UNAUTHENTICATED",
    "unimplemented": "UNSUPPORTED",
    "unavailable": "UNAVAILABLE",
    # These are about the call. As ABORTED or TIMED_OUT they would pass for news of the execution.
    "canceled": "UNAVAILABLE",
    "aborted": "UNAVAILABLE",
    "deadline_exceeded": "UNAVAILABLE",
}
_BY_HTTP_STATUS: dict[int, ErrorCode] = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    413: "QUOTA_EXCEEDED",
    **dict.fromkeys((404, 501, 505), "UNSUPPORTED"),
    **dict.fromkeys((408, 429, 502, 503, 504), "UNAVAILABLE"),
}


def error_of_response(status: int, body: bytes) -> VMError:
    error = _parse(body)
    if error and isinstance(error.get("code"), str):
        return _from_connect_error(error)
    code = _BY_HTTP_STATUS.get(status, "PROTOCOL_ERROR")
    return VMError(code, f"the answer was HTTP {status}, and not an agent's: check the target and any proxy")


def error_of_stream_end(message: bytes) -> VMError | None:
    end = _parse(message)
    if end is None or not isinstance(end.get("error"), dict | None):
        return broken("the end of its stream cannot be read")
    return None if end.get("error") is None else _from_connect_error(end["error"])


def _parse(data: bytes) -> dict[str, Any] | None:
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _from_connect_error(error: dict[str, Any]) -> VMError:
    status, message, details = error.get("code"), error.get("message"), error.get("details")
    words = next((each for each in (message, status) if each and isinstance(each, str)), "the call failed")
    words = words[:_MAX_MESSAGE_CHARS]
    fallback = _BY_RPC_STATUS.get(status, "INTERNAL") if isinstance(status, str) else "INTERNAL"
    for each in details if isinstance(details, list) else []:
        if isinstance(each, dict) and each.get("type") == errors_pb2.ErrorDetail.DESCRIPTOR.full_name:
            try:
                # Connect leaves the padding out.
                detail = decode(errors_pb2.ErrorDetail, base64.b64decode(each["value"] + "=="))
            except (KeyError, TypeError, ValueError, VMError):
                return broken(f"the detail of its error cannot be read ({words})")
            return to_error(words, detail, fallback)
    return VMError(fallback, words)
