import math

from ._convert import error_of_no_exit, to_record
from ._errors import VMError, broken, failure, with_facts
from ._paged_result import read_result_in_pages
from ._records import Cut, ErrorCode, Record, Result
from ._requests import title_of
from ._starts import Start, Starts
from ._wire.calls import Rpc
from ._wire.channel import Channel
from .v1 import process_pb2 as pb


async def run_to_end(channel: Channel, starts: Starts, request: pb.ExecRequest) -> Result:
    max_bytes = output_limit(channel, request)
    if not request.HasField("max_output_bytes") and max_bytes < channel.info.limits["exec_output_bytes"]:
        # The guest is untrusted, so its default limit was capped. The backend is given that cap, so that it stops the
        # program there.
        request.max_output_bytes = max_bytes
    hold_ms: float = (request.timeout_ms or channel.limit("exec_timeout_ms")) + request.kill_grace_ms
    if request.no_timeout:
        hold_ms = math.inf
        # A backend that does not know `no_timeout` ignores it, so the request also has the longest timeout that is
        # allowed.
        if longest := channel.info.limits["max_timeout_ms"]:
            request.timeout_ms = longest

    async def send(start: Start) -> Result:
        answer = await channel.call(
            Rpc.exec,
            request,
            hold=hold_ms / 1000,
            data_bytes=max_bytes,
            retries=start.retries,
            fetch_in_parts=lambda: read_result_in_pages(channel, start, max_bytes),
        )
        result = _to_result(answer, request)
        start.ended(result.record)
        channel.confirmations.add(start.id, len(result.stdout) + len(result.stderr))
        return result

    return result_or_raise(await starts.run(request, send), request, max_bytes)


def output_limit(channel: Channel, request: pb.ExecRequest) -> int:
    return request.max_output_bytes if request.HasField("max_output_bytes") else channel.limit("exec_output_bytes")


def result_or_raise(result: Result, request: pb.ExecRequest, max_bytes: int) -> Result:
    """Raises for a program that was stopped, and for missing output that the caller has not allowed for."""
    if result.record.status != "exited":
        raise _error_of_stop(result, max_bytes)
    if result.truncated and request.on_overflow != pb.OVERFLOW_TRUNCATE:
        message = f"{result.record.id} has run, but some of its output is no longer kept; it was not run again"
        raise failure("EXPIRED", message, execution_id=result.record.id, started="yes", result=result)
    return result


def _to_result(answer: pb.ExecResponse, request: pb.ExecRequest) -> Result:
    record = to_record(answer.record)
    if record.active:
        raise broken(f"it answered Exec while the status was {record.status}")
    cuts = _to_cut(answer, "stdout_cut"), _to_cut(answer, "stderr_cut")
    args = full_args(request, record)
    result = Result(answer.stdout, answer.stderr, record, record.exit, *cuts, args, title_of(request))
    received = len(result.stdout) + len(result.stderr)
    if received < record.output_bytes and record.status == "exited" and not (record.truncated or any(cuts)):
        raise broken(f"it sent {received} of {record.output_bytes} bytes of output")
    return result


def full_args(request: pb.ExecRequest, record: Record) -> tuple[str, ...] | None:
    """All of the arguments, if the record was shortened and has only their beginning."""
    if not record.shortened:
        return None
    return (*request.args, *(each.decode(errors="replace") for each in request.args_bytes))


def _to_cut(answer: pb.ExecResponse, field: str) -> Cut | None:
    if not answer.HasField(field):
        return None
    cut = getattr(answer, field)
    return Cut(cut.offset, cut.bytes)


def overflow_error(result: Result, max_bytes: int) -> VMError:
    remedy = 'raise max_output_bytes, set on_overflow to "truncate", or use spawn'
    error = _stopped(result, "QUOTA_EXCEEDED", f"because its output did not fit in {max_bytes} bytes: {remedy}")
    return with_facts(error, max_output_bytes=max_bytes)


def _error_of_stop(result: Result, max_bytes: int) -> VMError:
    record = result.record
    if record.status == "timed_out":
        deadline = "at its deadline; raise timeout if it needs longer"
        return _stopped(result, "TIMED_OUT", "at the agent's expiry" if record.cause == "expiry" else deadline)
    if record.cause == "output_limit":
        return overflow_error(result, max_bytes)
    if record.status == "cancelled":
        return _stopped(result, "ABORTED", f"(cause: {record.cause or 'cancel'})")
    return with_facts(error_of_no_exit(record), result=result)


def _stopped(result: Result, code: ErrorCode, why: str) -> VMError:
    message = f"{result._title} was stopped {why}"
    return failure(code, message, execution_id=result.record.id, started="yes", result=result)
