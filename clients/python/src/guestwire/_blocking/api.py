import functools
from collections.abc import Awaitable, Callable, Iterator
from typing import ParamSpec, TypeVar

from .. import _executions, _handles, _ports, _reader, _vm
from .._files import files
from .._records import Info, Record
from .portal import Portal, portal
from .wrap import Blocking, Closing, blocking, iterating, opening

P = ParamSpec("P")
R = TypeVar("R", bound=_reader.Reader, covariant=True)
H = TypeVar("H", bound=_handles.Handle, covariant=True)


class _Reading(Closing[R]):
    read = blocking(_reader.Reader.read)
    chunks = iterating(_reader.Reader.chunks)
    close = blocking(_reader.Reader.close)

    def readline(self, limit: int = _reader.MAX_LINE_BYTES) -> bytes:
        """A line with its newline. One longer than `limit` comes in pieces. Empty at the end."""
        # Most lines have arrived already, and need no trip to the loop's thread.
        return self._inner._held_line(limit) or self._portal.run(lambda: self._inner.readline(limit))

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.readline, b"")


class Reader(_Reading[_reader.Reader]):
    """A stream of bytes for one reader at a time. Iterating gives lines, as a file does."""


class Tunnel(_Reading[_ports.Tunnel]):
    """One connection to a server in the guest. It does not outlast the connection to the agent."""

    write = blocking(_ports.Tunnel.write)
    write_eof = blocking(_ports.Tunnel.write_eof)


class Forward(Closing[_ports.Forward]):
    """A listener on the host. It lasts until it, or its VM object, is closed."""

    close = blocking(_ports.Forward.close)

    def __init__(self, inner: _ports.Forward, portal: Portal) -> None:
        super().__init__(inner, portal)
        self.local_host, self.local_port, self.url = inner.local_host, inner.local_port, inner.url


class Files(Blocking[files.Files]):
    """The guest's files. Every call outlasts a lost connection, and a change is made once."""

    read = blocking(files.Files.read)
    read_text = blocking(files.Files.read_text)
    open = opening(files.Files.open, Reader)
    write = blocking(files.Files.write)
    stat = blocking(files.Files.stat)
    list = blocking(files.Files.list)
    entries = iterating(files.Files.entries)
    make_directory = blocking(files.Files.make_directory)
    make_symlink = blocking(files.Files.make_symlink)
    set_attributes = blocking(files.Files.set_attributes)
    move = blocking(files.Files.move)
    remove = blocking(files.Files.remove)
    copy_in = blocking(files.Files.copy_in)
    copy_out = blocking(files.Files.copy_out)


class Writer(Blocking[_handles.Writer]):
    """A program's input."""

    write = blocking(_handles.Writer.write)
    close = blocking(_handles.Writer.close)


class Handle(Closing[H]):
    """What a child and a terminal have in common.

    Leaving its `with` block stops an attached execution that it started, and detaches from any other.
    """

    wait = blocking(_handles.Handle.wait)
    result = blocking(_handles.Handle.result)
    events = iterating(_handles.Handle.events)
    ack = blocking(_handles.Handle.ack)
    send_signal = blocking(_handles.Handle.send_signal)
    terminate = blocking(_handles.Handle.terminate)
    kill = blocking(_handles.Handle.kill)
    cancel = blocking(_handles.Handle.cancel)
    detach = blocking(_handles.Handle.detach)

    @property
    def id(self) -> str:
        return self._inner.id

    @property
    def pid(self) -> int | None:
        return self._inner.pid

    @property
    def owner_key(self) -> str | None:
        """None for an observer, and for a detached execution."""
        return self._inner.owner_key

    @property
    def record(self) -> Record:
        """The newest record that this handle has seen."""
        return self._inner.record


class Child(Handle[_handles.Child]):
    """A running program, in the manner of `subprocess.Popen`. An unread stream blocks it in the end."""

    communicate = blocking(_handles.Child.communicate)

    def __init__(self, inner: _handles.Child, portal: Portal) -> None:
        super().__init__(inner, portal)
        self.stdin = Writer(inner.stdin, portal)
        self.stdout = Reader(inner.stdout, portal)
        self.stderr = Reader(inner.stderr, portal)


class Terminal(Handle[_handles.Terminal]):
    """A program with a terminal. `output` is what the terminal shows, and iterating gives it in pieces."""

    write = blocking(_handles.Terminal.write)
    resize = blocking(_handles.Terminal.resize)
    close = blocking(_handles.Terminal.close)

    def __init__(self, inner: _handles.Terminal, portal: Portal) -> None:
        super().__init__(inner, portal)
        self.output = Reader(inner.output, portal)

    def __iter__(self) -> Iterator[bytes]:
        return self.output.chunks()


class Executions(Blocking[_executions.Executions]):
    """Executions by id, whoever started them."""

    get = blocking(_executions.Executions.get)
    list = blocking(_executions.Executions.list)
    wait = blocking(_executions.Executions.wait)
    cancel = blocking(_executions.Executions.cancel)
    send_signal = blocking(_executions.Executions.send_signal)
    release = blocking(_executions.Executions.release)
    read_output = blocking(_executions.Executions.read_output)


class VM(Closing[_vm.VM]):
    """A guest. Leaving its `with` block calls `dispose`."""

    exec = blocking(_vm.VM.exec)
    shell = blocking(_vm.VM.shell)
    script = blocking(_vm.VM.script)
    spawn = opening(_vm.VM.spawn, Child)
    attach = opening(_vm.VM.attach, Child)
    terminal = opening(_vm.VM.terminal, Terminal)
    attach_terminal = opening(_vm.VM.attach_terminal, Terminal)
    dial = opening(_vm.VM.dial, Tunnel)
    forward = opening(_vm.VM.forward, Forward)
    wait_for_port = blocking(_vm.VM.wait_for_port)
    stats = blocking(_vm.VM.stats)
    refresh_info = blocking(_vm.VM.refresh_info)
    set_defaults = blocking(_vm.VM.set_defaults)
    restored = blocking(_vm.VM.restored)
    shutdown = blocking(_vm.VM.shutdown)
    close = blocking(_vm.VM.close)
    dispose = blocking(_vm.VM.dispose)

    def __init__(self, inner: _vm.VM, portal: Portal) -> None:
        super().__init__(inner, portal)
        self.target = inner.target
        self.files = Files(inner.files, portal)
        self.executions = Executions(inner.executions, portal)

    @property
    def info(self) -> Info:
        """What the backend said when it was last asked: at the connect, after a redial, or by `refresh_info`."""
        return self._inner.info


def _connecting(function: Callable[P, Awaitable[_vm.VM]]) -> Callable[P, VM]:
    @functools.wraps(function)
    def connect(*args: P.args, **kwargs: P.kwargs) -> VM:
        through = portal()
        return VM(through.run(lambda: function(*args, **kwargs)), through)

    return connect


connect = _connecting(_vm.connect)
