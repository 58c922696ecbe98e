"""HTTP/2's state machine, from h2, set up for a client whose calls are long and are often cancelled."""

from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.events import ConnectionTerminated, Event
from h2.settings import SettingCodes, Settings
from hyperframe.frame import Frame, GoAwayFrame, RstStreamFrame

WINDOW_BYTES = 4 << 20
"""What an unread response holds at most."""
_MAX_HEADER_BYTES = 64 << 10

# The client writes its own headers and reads only two, so checking them would only slow each call.
_CONFIGURATION = H2Configuration(
    client_side=True,
    validate_outbound_headers=False,
    normalize_outbound_headers=False,
    validate_inbound_headers=False,
    normalize_inbound_headers=False,
)


class Protocol(H2Connection):
    def __init__(self) -> None:
        super().__init__(_CONFIGURATION)
        settings = {
            SettingCodes.ENABLE_PUSH: 0,
            SettingCodes.INITIAL_WINDOW_SIZE: WINDOW_BYTES,
            SettingCodes.MAX_HEADER_LIST_SIZE: _MAX_HEADER_BYTES,
        }
        self.local_settings = Settings(client=True, initial_values=settings)

    def _receive_goaway_frame(self, frame: GoAwayFrame) -> tuple[list[Frame], list[Event]]:
        """Calls that the server has begun go on after a GOAWAY. h2 would refuse their next frame."""
        event = ConnectionTerminated()
        event.last_stream_id = frame.last_stream_id
        return [], [event]

    def _prepare_for_sending(self, frames: list[Frame]) -> None:
        """h2 answers each late frame of a cancelled call with another reset, and servers allow few of those."""
        if wanted := [
            frame
            for frame in frames
            if not (isinstance(frame, RstStreamFrame) and frame.error_code == ErrorCodes.STREAM_CLOSED)
        ]:
            super()._prepare_for_sending(wanted)
