"""Waits until a program shows that it is ready: it listens on a port, or has printed a line."""

import asyncio
import re
import time
from typing import Any

from ._convert import to_record
from ._errors import VMError, failure, invalid
from ._executions import DEFAULT_HOLD_SECONDS, POLL_PAUSE_SECONDS
from ._records import Result
from ._requests import check_text, milliseconds, seconds
from ._stream.handle_context import HandleContext
from ._wire.calls import Rpc
from ._wire.codec import build
from .v1 import process_pb2 as pb

_LAST_OUTPUT_BYTES = 4096
_RE2_FLAGS = {re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s"}


async def wait_until_ready(
    context: HandleContext, condition: dict[str, Any], wanted: str, timeout: float, cursor: int = 0
) -> str:
    """Waits for the program, and returns the line that matched, if any.

    `condition` holds the request's field for what to wait for, and `wanted` is its wording for error messages.
    """
    deadline = time.monotonic() + seconds("timeout", timeout)
    request = build(
        pb.WaitUntilReadyRequest, id=context.id, instance_id=context.instance_id, cursor=cursor, **condition
    )
    unsearched_bytes = 0
    while True:
        begun = time.monotonic()
        hold = min(max(deadline - begun, 0), DEFAULT_HOLD_SECONDS)
        request.wait_ms = min(milliseconds("timeout", hold), context.channel.limit("max_wait_ms"))
        answer = await context.channel.call(Rpc.wait_until_ready, request, hold=hold)
        if answer.ready:
            return answer.line
        unsearched_bytes += answer.unsearched_bytes
        if answer.ended or time.monotonic() >= deadline:
            raise _not_ready(answer, wanted, timeout, unsearched_bytes)
        request.cursor = answer.cursor
        if time.monotonic() - begun < POLL_PAUSE_SECONDS:
            await asyncio.sleep(POLL_PAUSE_SECONDS)


def output_condition(pattern: str | re.Pattern[str]) -> dict[str, str]:
    """The guest searches with RE2, which takes its flags inside the pattern and spells `\\Z` as `\\z`."""
    if not isinstance(pattern, re.Pattern):
        return {"text": check_text("pattern", pattern)}
    if pattern.flags & re.VERBOSE:
        raise invalid("pattern", "has the flag re.VERBOSE, which the guest's RE2 lacks")
    flags = "".join(letter for flag, letter in _RE2_FLAGS.items() if pattern.flags & flag)
    source = check_text("pattern", pattern.pattern)
    source = re.sub(r"\\.", lambda escape: r"\z" if escape[0] == r"\Z" else escape[0], source)
    return {"pattern": f"(?{flags}){source}" if flags else source}


def _not_ready(answer: pb.WaitUntilReadyResponse, wanted: str, timeout: float, unsearched_bytes: int) -> VMError:
    record, last_output = to_record(answer.record), answer.last_output[-_LAST_OUTPUT_BYTES:]
    result = Result(last_output, b"", record, record.exit)
    title = repr(record.name) if record.name else result._title
    if not answer.ended:
        message = f"{title} did not {wanted} within {timeout:g} s"
    elif record.exit and record.status in ("exited", "running"):
        message = f"{title} {record.exit}, and did not {wanted}"
    else:
        message = f"{title} ended with the status {record.status}, and did not {wanted}"
    if unsearched_bytes:
        message += f"; {unsearched_bytes} bytes of its output were no longer kept, and were not searched"
    # Use repr, so that the guest cannot send escape sequences to a terminal that shows the traceback.
    message += f"; its last output: {result.stdout_text.strip()!r}" if last_output else "; it printed nothing"
    facts = {"execution_id": record.id, "started": "yes", "result": result}
    return failure("INVALID_STATE" if answer.ended else "TIMED_OUT", message, **facts)
