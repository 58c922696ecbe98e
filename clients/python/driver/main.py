"""The conformance driver of the Python client. docs/drivers.md has the line protocol."""

import asyncio
import json
import os
import sys
import threading
from typing import Any

from by_name import NoSuchMethodError
from describe import describe_error
from operations import Operations
from spelling import keywords, snake_case

operations = Operations()
under_way: dict[int, asyncio.Task[None]] = {}


async def answer(ref: int, op: str, fields: dict[str, Any]) -> None:
    reply: dict[str, Any]
    try:
        if op == "abort":
            reply = {"ok": {"found": fields["of"] in under_way and under_way[fields["of"]].cancel()}}
        elif operation := getattr(operations, snake_case(op), None):
            reply = {"ok": await operation(**keywords(fields)) or {}}
        else:
            reply = {"unsupported": True}
    except NoSuchMethodError:
        reply = {"unsupported": True}
    except asyncio.CancelledError:
        reply = {"error": {"code": "ABORTED", "message": "the task was cancelled"}}
    except Exception as error:
        reply = {"error": describe_error(error)}
    del under_way[ref]
    print(json.dumps({"ref": ref, **reply}), flush=True)


def begin(line: bytes) -> None:
    fields = json.loads(line)
    ref, op = fields.pop("ref"), fields.pop("op")
    under_way[ref] = asyncio.create_task(answer(ref, op, fields))


def read_requests(loop: asyncio.AbstractEventLoop) -> None:
    for line in sys.stdin.buffer:
        loop.call_soon_threadsafe(begin, line)
    os._exit(0)


if __name__ == "__main__":
    loop = asyncio.new_event_loop()
    threading.Thread(target=read_requests, args=[loop], daemon=True).start()
    loop.run_forever()
