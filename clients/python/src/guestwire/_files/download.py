from .._errors import LinkError, VMError, broken, failure
from .._wire.calls import Rpc
from .._wire.channel import Channel
from .._wire.retries import Retries
from .._wire.stream import Stream
from ..v1 import files_pb2 as pb


class Download:
    """Reads a range of a file as one stream.

    After a lost connection it resumes at the next byte. The request then carries the file's version and a checkpoint,
    with which the backend checks that the bytes read so far have not changed.
    """

    def __init__(self, channel: Channel, request: pb.ReadRequest) -> None:
        self._channel = channel
        self._request = request
        self._retries = Retries(channel)
        self._stream: Stream[pb.ReadResponse] | None = None
        self._first = b""
        self._answered = self._begun = self._whole = self._done = False
        self._error: VMError | None = None

    async def begin(self) -> None:
        """Fetches the first piece, so that a failure to open the file is raised here."""
        try:
            self._first = await self.pull()
        except BaseException:
            self.close()
            raise

    async def pull(self) -> bytes:
        data, self._first = self._first, b""
        while not data and not self._done:
            if self._error:
                raise self._error
            try:
                data = await self._receive()
            except VMError as error:
                self._leave_stream()
                try:
                    await self._retries.after(error)
                except VMError as final:
                    self._error = final
        return data

    def close(self) -> None:
        self._first, self._done = b"", True
        self._leave_stream()

    async def _receive(self) -> bytes:
        request = self._request
        if not self._stream:
            if self._begun and not request.version:
                problem = (
                    "the connection was lost, and a file that the kernel makes up cannot be resumed: read it again"
                )
                raise failure("INTERRUPTED", problem, path=request.path or None)
            self._stream = self._channel.calls.stream(self._retries.begin(0), Rpc.read_stream, request)
        message = await self._stream.receive()
        if message is None:
            if not self._whole:
                raise LinkError("the stream ended before the file did")
            self.close()
            return b""
        if not self._answered:
            request.version, self._answered = message.version, True
        data = message.data
        if request.HasField("length"):
            if len(data) > request.length:
                raise broken("it sent more of a file than was asked for")
            request.length -= len(data)
        self._whole = message.eof or (request.HasField("length") and not request.length)
        if data:
            request.offset += len(data)
            request.checkpoint = message.checkpoint
            self._begun = True
            self._retries.progress()
        return data

    def _leave_stream(self) -> None:
        if self._stream:
            self._stream.close()
            self._stream = None
