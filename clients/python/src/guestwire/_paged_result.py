"""Rebuilds the answer to an Exec from the execution's log.

The answer is one message, so after a cut it starts again from its first byte. On a link that is cut more often than it
can carry that message, the answer would never arrive. ReadOutput gives the same output in pages, from a cursor.
"""

from ._convert import to_record
from ._starts import Start
from ._wire.calls import Rpc
from ._wire.channel import Channel
from .v1 import execution_pb2
from .v1 import process_pb2 as pb

_PAGE_BYTES = 256 << 10


async def read_result_in_pages(channel: Channel, start: Start, max_output_bytes: int) -> pb.ExecResponse | None:
    """Returns None if the log cannot stand in for the answer, and the caller must then repeat the Exec.

    Call it only after an answer has begun to arrive, since nothing else shows that the id belongs to this command.
    """
    if not channel.has("records"):
        return None
    stdout, stderr = bytearray(), bytearray()
    cursor, first_finished_at = 0, None
    while True:
        request = pb.ReadOutputRequest(
            id=start.id, instance_id=start.instance_id, cursor=cursor, max_bytes=_PAGE_BYTES, wait_ms=0
        )
        page = await channel.call(Rpc.read_output, request)
        record = to_record(page.record)
        # Children that were left running may have added to the log since the Exec ended, and that is no part of its
        # result. The backend set `acknowledged` to the end of the result when it answered.
        end = record.acknowledged if record.output_left_open else record.output_bytes
        if cursor == 0:
            first_finished_at = record.finished_at
        # After a restore from a snapshot the program may end a second time, with other output.
        same_run = not record.active and record.finished_at == first_finished_at
        # Past the limit, only the answer says which bytes of each stream were left out.
        if not same_run or not max(cursor, record.exit_cursor or 0) <= end <= max_output_bytes:
            return None

        page_start = cursor
        for output in page.output:
            data = output.data
            if output.cursor != cursor + len(data):
                break
            wanted = data[: end - cursor]
            (stdout if output.stream == execution_pb2.OUTPUT_STREAM_STDOUT else stderr).extend(wanted)
            cursor += len(wanted)
        if cursor == end:
            page.record.output_bytes = end
            return pb.ExecResponse(record=page.record, stdout=bytes(stdout), stderr=bytes(stderr))
        if cursor == page_start:
            # The log has a gap here.
            return None
