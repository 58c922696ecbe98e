import asyncio
import base64
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from typing import Any

from by_name import call_by_name, to_line
from describe import Digest, Json, camel_case, describe_exit, describe_record, describe_result, encode

from guestwire import aio

_PIECE_BYTES = 256 << 10


class Operations:
    """The driver's operations, one method for each `op`. Other fields are passed to the client as keywords."""

    _vm: aio.VM

    def __init__(self) -> None:
        self._handles: dict[str, Any] = {}
        self._iterators: dict[str, AsyncIterator[Any]] = {}

    async def connect(self, target: str, **options: Any) -> Json:
        self._vm = await aio.connect(target, **options)
        return {"instanceId": self._vm.info.instance_id}

    async def close(self) -> None:
        await self._vm.close()

    async def dispose(self) -> None:
        await self._vm.dispose()

    async def exec(self, command: str, args: Sequence[str] = (), **options: Any) -> Json:
        return describe_result(await self._vm.exec([command, *args], **_with_stdin(**options)))

    async def shell(self, line: str, **options: Any) -> Json:
        return describe_result(await self._vm.shell(line, **_with_stdin(**options)))

    async def script(self, script: str, **options: Any) -> Json:
        return describe_result(await self._vm.script(script, **_with_stdin(**options)))

    async def spawn(
        self, handle: str, command: str, args: Sequence[str] = (), open_stdin: bool = False, **options: Any
    ) -> Json:
        return self._keep(handle, await self._vm.spawn([command, *args], stdin=open_stdin, **options))

    async def attach(self, handle: str, **options: Any) -> Json:
        return self._keep(handle, await self._vm.attach(**options))

    async def terminal(self, handle: str, command: str = "", args: Sequence[str] = (), **options: Any) -> Json:
        if command or "id" not in options:
            return self._keep(handle, await self._vm.terminal([command, *args], **options))
        size = [options.pop(name) for name in ("cols", "rows") if name in options]
        terminal = await self._vm.attach_terminal(**options)
        if size:
            await terminal.resize(*size)
        return self._keep(handle, terminal)

    async def read(self, handle: str, stream: str) -> Json:
        return {"data": encode(await self._reader(handle, stream).read(_PIECE_BYTES))}

    async def drain(self, handle: str, stream: str, pause: float = 0) -> Json:
        return await _digest(self._reader(handle, stream), pause)

    async def event(self, handle: str) -> Json:
        async for event in self._handles[handle].events():
            gap = {"missingBytes": event.missing_bytes, "sizeUnknown": event.size_unknown}
            size = gap if event.stream == "gap" else {"data": encode(event.data)}
            return {"stream": event.stream, "cursor": event.cursor, **size}
        return {"stream": "end"}

    async def ack(self, handle: str, cursor: int) -> None:
        await self._handles[handle].ack(cursor)

    async def write(self, handle: str, data: str = "", file: str = "") -> None:
        child = self._handles[handle]
        for piece in _pieces(data, file):
            await getattr(child, "stdin", child).write(piece)

    async def end_input(self, handle: str) -> None:
        await self._handles[handle].stdin.close()

    async def exit(self, handle: str) -> Json:
        return describe_exit(await self._handles[handle].wait())

    async def result(self, handle: str) -> Json:
        return describe_record(await self._handles[handle].result())

    async def kill(self, handle: str, **options: Any) -> Json:
        return {"delivered": await self._handles[handle].send_signal(**options)}

    async def stop(self, handle: str) -> Json:
        return describe_record(await self._handles[handle].cancel())

    async def detach(self, handle: str) -> None:
        await self._handles[handle].detach()

    async def resize(self, handle: str, cols: int, rows: int) -> None:
        await self._handles[handle].resize(cols, rows)

    async def hang_up(self, handle: str) -> None:
        await self._handles[handle].close()

    async def get(self, id: str) -> Json:
        return describe_record(await self._vm.executions.get(id))

    async def list(self, **options: Any) -> Json:
        return {"ids": [record.id for record in await self._vm.executions.list(**options)]}

    async def wait(self, id: str) -> Json:
        return describe_record(await self._vm.executions.wait(id))

    async def cancel(self, id: str) -> Json:
        return describe_record(await self._vm.executions.cancel(id))

    async def release(self, id: str) -> None:
        await self._vm.executions.release(id)

    async def write_file(self, path: str, data: str = "", file: str = "", **options: Any) -> Json:
        return {"size": (await self._vm.files.write(path, _pieces(data, file), **options)).size}

    async def read_file(self, path: str, **options: Any) -> Json:
        async with self._vm.files.open(path, **options) as file:
            return await _digest(file)

    async def stat_file(self, path: str, **options: Any) -> Json:
        info = await self._vm.files.stat(path, **options)
        return {camel_case(name): getattr(info, name) for name in ("name", "type", "size", "mode", "link_target")}

    async def list_directory(self, path: str) -> Json:
        return {"names": [entry.name for entry in await self._vm.files.list(path)]}

    async def make_directory(self, path: str, **options: Any) -> None:
        await self._vm.files.make_directory(path, **options)

    async def move_file(self, path: str, destination: str) -> None:
        await self._vm.files.move(path, destination)

    async def remove_file(self, path: str, **options: Any) -> None:
        await self._vm.files.remove(path, **options)

    async def dial(self, port: int | str, data: str = "", file: str = "") -> Json:
        async def send(tunnel: aio.Tunnel) -> None:
            for piece in _pieces(data, file):
                await tunnel.write(piece)
            await tunnel.write_eof()

        async with self._vm.dial(port) as tunnel:
            return (await asyncio.gather(_digest(tunnel), send(tunnel)))[0]

    async def wait_for_port(self, port: int | str, **options: Any) -> None:
        await self._vm.wait_for_port(port, **options)

    async def stats(self) -> Json:
        stats = await self._vm.stats()
        return {
            "memoryTotalBytes": stats.memory.total_bytes,
            "cpuCount": stats.cpu.count,
            "running": stats.agent.running,
        }

    async def call(
        self, on: str, method: str, args: Sequence[Any] = (), options: Json | None = None, keep: str | None = None
    ) -> Json:
        roots = {"vm": self._vm, "files": self._vm.files, "executions": self._vm.executions}
        value = await call_by_name(roots.get(on) or self._handles[on], method, args, options or {})
        if keep is None:
            return {"value": await to_line(value)}
        self._handles[keep] = value
        self._iterators.pop(keep, None)
        return {}

    async def next(self, handle: str) -> Json:
        if handle not in self._iterators:
            self._iterators[handle] = aiter(self._handles[handle])
        async for item in self._iterators[handle]:
            return {"value": await to_line(item)}
        return {"done": True}

    def _keep(self, handle: str, child: aio.Child | aio.Terminal) -> Json:
        self._handles[handle] = child
        return {"id": child.id, "pid": child.pid}

    def _reader(self, handle: str, stream: str) -> aio.Reader:
        child = self._handles[handle]
        reader: aio.Reader = child.output if isinstance(child, aio.Terminal) else getattr(child, stream)
        return reader


async def _digest(reader: aio.Reader, pause: float = 0) -> Json:
    digest = Digest()
    async for data in reader.chunks():
        digest.add(data)
        await asyncio.sleep(pause)
    return digest.json()


def _with_stdin(data: str = "", file: str = "", **options: Any) -> dict[str, Any]:
    return {**options, "stdin": Path(file).read_bytes() if file else base64.b64decode(data)}


def _pieces(data: str, file: str) -> Iterator[bytes]:
    if not file:
        yield base64.b64decode(data)
        return
    with open(file, "rb") as source:
        yield from iter(lambda: source.read(_PIECE_BYTES), b"")
