"""The asyncio API. Errors and values are those of `guestwire`. An object belongs to the loop that made it."""

from ._connect import connect, stub
from ._executions import Executions
from ._files.files import Files
from ._files.sync.keeping import Syncing
from ._files.watch import Watch
from ._handles import Child, Terminal, Writer
from ._launch.launched import launch
from ._ports import Forward, Tunnel
from ._reader import Reader
from ._reverse import Reverse
from ._sessions import Session
from ._vm import VM

__all__ = [
    "VM",
    "Child",
    "Executions",
    "Files",
    "Forward",
    "Reader",
    "Reverse",
    "Session",
    "Syncing",
    "Terminal",
    "Tunnel",
    "Watch",
    "Writer",
    "connect",
    "launch",
    "stub",
]
