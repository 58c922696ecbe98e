import contextlib

from ._errors import VMError, broken, invalid
from ._executions import DEFAULT_HOLD_SECONDS, Executions
from ._keywords import check_keywords
from ._options import AttachOptions, ReadOptions, SpawnOptions
from ._records import Output
from ._requests import check_id, random_id
from ._starts import Start, Starts
from ._stream.handle_context import HandleContext
from ._stream.registry import Registry
from ._stream.remote_execution import RemoteExecution
from ._wire.calls import Rpc
from ._wire.channel import Channel
from ._wire.codec import build
from .v1 import process_pb2 as pb

_MAX_DRAWING_BYTES = 3 << 20


class Spawner:
    """Starts and joins streamed executions."""

    def __init__(self, channel: Channel, starts: Starts) -> None:
        self.registry = Registry()
        self._channel = channel
        self._starts = starts

    async def start(self, request: pb.SpawnRequest, options: SpawnOptions) -> RemoteExecution:
        channel, detached = self._channel, options.get("detached", False)
        request.owner_key = "" if detached else _owner_key(options)
        made: list[RemoteExecution] = []

        async def send(start: Start) -> RemoteExecution:
            context = HandleContext(channel, start.id, start.instance_id, request.owner_key)
            remote = RemoteExecution(
                context,
                self.registry,
                cursor=0,
                resumes=False,
                manual_ack=options.get("manual_ack", False),
                start=start,
            )
            made.append(remote)
            if detached:
                answer = await channel.call(Rpc.spawn, request, retries=start.retries)
                remote.use_record(answer.record)
            else:
                await remote.open(request)
            return remote

        def on_cancel() -> None:
            for remote in made:
                remote.discard()

        return await self._starts.run(request, send, detached=detached, on_cancel=on_cancel)

    async def join(self, id: str, options: AttachOptions) -> RemoteExecution:
        check_keywords(options, AttachOptions)
        read_only, takeover = options.get("read_only", False), options.get("takeover", False)
        if read_only and (takeover or options.get("owner_key")):
            raise invalid("read_only", "excludes takeover and owner_key")
        id = await Executions(self._channel, options.get("instance_id"), by_name=True)._id_of(id)
        asked = build(
            pb.StreamRequest, id=check_id(id), cursor=options.get("cursor"), instance_id=options.get("instance_id")
        )
        context = HandleContext(self._channel, id, asked.instance_id, "" if read_only else _owner_key(options))
        manual_ack, resumes = options.get("manual_ack", False), options.get("resumes", False)
        remote = RemoteExecution(
            context, self.registry, cursor=asked.cursor, resumes=resumes, manual_ack=manual_ack, start=None
        )
        if read_only:
            request = pb.GetRequest(id=id, instance_id=context.instance_id)
            remote.use_record((await self._channel.call(Rpc.get, request)).record)
        else:
            await remote.open(takeover=takeover)
        return remote

    async def join_with_screen(self, id: str, options: AttachOptions) -> RemoteExecution:
        """Joins a running terminal, whose output then begins with a drawing of its screen."""
        check_keywords(options, AttachOptions)
        owns = not options.get("read_only", False)
        # An owner uses only the cursor of this first screen.
        first = await self._screen(id=id, instance_id=options.get("instance_id"), scrollback_lines=0 if owns else None)
        remote = await self.join(id, {**options, "cursor": first.cursor})
        try:
            # Output from before this caller became the owner may hold queries, which the caller's terminal would answer
            # a second time. So that output is replaced by a second drawing of the screen.
            screen = await self._screen(**remote.context.caller) if owns else first
            if screen.cursor < first.cursor:
                raise broken("its screen is older than an earlier one")
        except BaseException:
            with contextlib.suppress(VMError):
                await remote.detach()
            raise
        remote.output.begin_with(screen)
        return remote

    async def _screen(self, **fields: object) -> Output:
        request = build(pb.GetScreenRequest, **fields)
        answer = await self._channel.call(
            Rpc.get_screen, request, hold=DEFAULT_HOLD_SECONDS, data_bytes=_MAX_DRAWING_BYTES
        )
        return Output("stdout", answer.drawing, answer.cursor)


def _owner_key(options: ReadOptions) -> str:
    key = options.get("owner_key")
    if key is not None and not (key and isinstance(key, str)):
        raise invalid("owner_key", "must be a string that is not empty: leave it out to get a random one")
    return build(pb.AckRequest, owner_key=key).owner_key or random_id()
