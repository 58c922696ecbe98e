from ._errors import invalid
from ._executions import Executions
from ._keywords import check_keywords
from ._options import AttachOptions, ReadOptions, SpawnOptions
from ._requests import check_id, random_id
from ._starts import Start, Starts
from ._stream.follower import Follower
from ._stream.registry import Registry
from ._stream.seat import Seat
from ._wire.calls import Rpc
from ._wire.channel import Channel
from ._wire.codec import build
from .v1 import process_pb2 as pb


class Spawner:
    """Makes the followers of streamed executions."""

    def __init__(self, channel: Channel, starts: Starts) -> None:
        self.registry = Registry()
        self._channel = channel
        self._starts = starts

    async def start(self, request: pb.SpawnRequest, options: SpawnOptions) -> Follower:
        channel, detached = self._channel, options.get("detached", False)
        request.owner_key = "" if detached else _owner_key(options)
        made: list[Follower] = []

        async def send(start: Start) -> Follower:
            seat = Seat(channel, start.id, start.instance_id, request.owner_key)
            follower = Follower(seat, self.registry, cursor=0, manual_ack=options.get("manual_ack", False), start=start)
            made.append(follower)
            if detached:
                answer = await channel.call(Rpc.spawn, request, retries=start.retries)
                follower.adopt(answer.record)
            else:
                await follower.open(request)
            return follower

        def salvage() -> None:
            for follower in made:
                follower.discard()

        return await self._starts.run(request, send, detached=detached, salvage=salvage)

    async def join(self, id: str, options: AttachOptions) -> Follower:
        check_keywords(options, AttachOptions)
        read_only, takeover = options.get("read_only", False), options.get("takeover", False)
        if read_only and (takeover or options.get("owner_key")):
            raise invalid("read_only", "excludes takeover and owner_key")
        id = await Executions(self._channel, options.get("instance_id"), by_name=True)._id_of(id)
        asked = build(
            pb.StreamRequest, id=check_id(id), cursor=options.get("cursor"), instance_id=options.get("instance_id")
        )
        seat = Seat(self._channel, id, asked.instance_id, "" if read_only else _owner_key(options))
        manual_ack = options.get("manual_ack", False)
        follower = Follower(seat, self.registry, cursor=asked.cursor, manual_ack=manual_ack, start=None)
        follower.resumes = options.get("resumes", False)
        if read_only:
            request = pb.GetRequest(id=id, instance_id=seat.instance_id)
            follower.adopt((await self._channel.call(Rpc.get, request)).record)
        else:
            await follower.open(takeover=takeover)
        return follower


def _owner_key(options: ReadOptions) -> str:
    key = options.get("owner_key")
    if key is not None and not (key and isinstance(key, str)):
        raise invalid("owner_key", "must be a string that is not empty: leave it out to get a random one")
    return build(pb.AckRequest, owner_key=key).owner_key or random_id()
