import asyncio
import io
import json
import os
import socket
import tarfile
from pathlib import Path

import pytest
from agent_process import is_running, until, written
from agents.sandbox import Manifest
from agents.sandbox import errors as sdk
from agents.sandbox.entries import File, InContainerMountStrategy, RcloneMountPattern, S3Mount
from agents.sandbox.manifest import Environment
from agents.sandbox.snapshot import LocalSnapshotSpec
from agents.sandbox.types import User
from launchers import NOT_ROOT
from pages import run_examples

from guestwire.openai_agents import GuestwireSandboxClient, GuestwireSandboxClientOptions

pytestmark = pytest.mark.anyio


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


@pytest.fixture
def manifest(root):
    entries = {"kept": File(content=b"given"), "secret": File(content=b"fleeting", ephemeral=True)}
    return Manifest(root=str(root), entries=entries, environment=Environment(value={"GREETING": "hello"}))


@pytest.fixture
def snapshots(tmp_path, monkeypatch):
    # Fingerprints of snapshots are turned off. To compute one, the SDK would write a program and its records to the
    # guest's /tmp, which here is this machine's.
    session = "guestwire.openai_agents.GuestwireSandboxSession"
    monkeypatch.setattr(f"{session}._should_compute_snapshot_fingerprint_on_persist", lambda _: False)
    return LocalSnapshotSpec(base_path=tmp_path / "snapshots")


@pytest.fixture
async def session(agent, manifest):
    async with await GuestwireSandboxClient(target=agent.target).create(manifest=manifest) as started:
        yield started


async def until_it_ends(session, update):
    output = update.output
    while update.exit_code is None:
        update = await session.pty_write_stdin(session_id=update.process_id, chars="")
        output += update.output
    return update.exit_code, output


def test_the_manuals_examples_work(guests, root, snapshots, capsys):
    run_examples("openai-agents.md", launcher=guests.launcher, root=str(root), snapshots=snapshots.base_path)
    printed = capsys.readouterr().out
    assert "Process exited with code 0\nOutput:\n2 notes.txt\n" in printed
    assert printed.endswith("b'draft\\n'\n")
    assert guests.alive() == 0


async def test_a_snapshot_runs_no_program_from_the_guests_own_path(session, vm, tmp_path):
    planted = tmp_path / "bin/tar"
    planted.parent.mkdir()
    planted.write_text(f"#!/bin/sh\n: > {tmp_path}/ran\n")
    planted.chmod(0o755)
    vm.set_defaults(env={"PATH": f"{planted.parent}:/usr/bin:/bin"})
    try:
        with await session.persist_workspace() as archive:
            await session.hydrate_workspace(archive)
    finally:
        vm.set_defaults(env={"PATH": None})
    assert not (tmp_path / "ran").exists()


async def test_endings(session, root):
    done = await session.exec(r"echo $GREETING $PWD; printf '\377' >&2; exit 3", shell=["sh", "-c"])
    assert (done.stdout, done.stderr, done.exit_code) == (f"hello {root}\n".encode(), b"\xff", 3)
    assert (await session.exec("sh", "-c", "kill -9 $$", shell=False)).exit_code == 137
    assert (await session.exec("no-such-program", shell=False)).exit_code == 127
    assert (await session.pty_exec_start("no-such-program", shell=False)).exit_code == 127
    assert len((await session.exec("head", "-c", "3000000", "/dev/zero", shell=False)).stdout) == 3_000_000
    with pytest.raises(sdk.ExecTimeoutError):
        await session.exec("sleep", "600", shell=False, timeout=0.05)


async def test_files_stay_inside_the_workspace(session, root, tmp_path):
    await session.write(Path("new/data"), io.BytesIO(b"\0\xff\r\n"))
    assert (await session.read(Path("new/data"))).read() == b"\0\xff\r\n"
    assert await session.read_bounded(Path("new/data"), max_bytes=2) == b"\0\xff"
    with pytest.raises(sdk.WorkspaceReadNotFoundError):
        await session.read(Path("gone"))
    with pytest.raises(sdk.WorkspaceWriteTypeError):
        await session.write(Path("text"), io.StringIO("text"))
    with pytest.raises(sdk.ApplyPatchDiffError, match="already exists"):
        await session.apply_patch({"type": "create_file", "path": "kept", "diff": "+other\n"})
    (root / "out").symlink_to(tmp_path)
    with pytest.raises(sdk.InvalidManifestPathError):
        await session.write(Path("out/escaped"), io.BytesIO(b""))
    assert ((root / "kept").read_text(), (tmp_path / "escaped").exists()) == ("given", False)


async def test_a_terminal_takes_input_and_a_pipe_does_not(session):
    asking = await session.pty_exec_start("sh", "-c", "read x; tty; exit $x", shell=False, tty=True, yield_time_s=0)
    answered = await session.pty_write_stdin(session_id=asking.process_id, chars="7\n")
    code, output = await until_it_ends(session, answered)
    assert (code, b"/dev/pts/" in output) == (7, True)
    with pytest.raises(sdk.PtySessionNotFoundError):
        await session.pty_write_stdin(session_id=asking.process_id, chars="")

    piped = await session.pty_exec_start("sleep", "600", shell=False, yield_time_s=0)
    with pytest.raises(RuntimeError, match=r"^stdin is not available for this process$"):
        await session.pty_write_stdin(session_id=piped.process_id, chars="x")


async def test_a_flood_keeps_its_head_and_its_tail(session):
    flood = "echo first; head -c 5000000 /dev/zero; echo last"
    done = await session.pty_exec_start("sh", "-c", flood, shell=False, yield_time_s=30)
    assert (done.exit_code, done.output[:6], done.output[-5:]) == (0, b"first\n", b"last\n")
    assert b"[%d characters of output are left out]" % (5_000_000 - done.output.count(0)) in done.output


async def test_programs_run_until_their_call_is_cancelled_or_the_session_ends(session, root, vm):
    def start(line, **options):
        return session.pty_exec_start(line, shell=["sh", "-c"], **options)

    await until_it_ends(session, await start("sleep 600 & echo $! >left"))
    await start("echo $$ >running; exec sleep 600", yield_time_s=0)
    waiting = asyncio.ensure_future(start("echo $$ >cancelled; exec sleep 600", yield_time_s=30))
    pids = [await asyncio.to_thread(written, root / name) for name in ("left", "running", "cancelled")]
    waiting.cancel()
    await asyncio.wait([waiting])
    await asyncio.to_thread(until, lambda: not is_running(pids[2]))
    assert [is_running(pid) for pid in pids] == [True, True, False]
    await session.aclose()
    assert not any(map(is_running, pids))
    assert (await session.running(), vm.exec(["true"]).ok) == (False, True)


async def test_only_an_exposed_port_is_forwarded(agent, manifest):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        options = GuestwireSandboxClientOptions(exposed_ports=(port,))
        client = GuestwireSandboxClient(target=agent.target)
        async with await client.create(manifest=manifest, options=options) as session:
            endpoint = await session.resolve_exposed_port(port)
            assert endpoint == await session.resolve_exposed_port(port)
            with socket.create_connection((endpoint.host, endpoint.port)) as outside:
                outside.sendall(b"!")
                with (await asyncio.to_thread(server.accept))[0] as inside:
                    assert await asyncio.to_thread(inside.recv, 1) == b"!"
            with pytest.raises(sdk.ExposedPortUnavailableError):
                await session.resolve_exposed_port(port - 1)


async def test_a_snapshot_brings_back_links_modes_and_odd_names(agent, manifest, root, snapshots):
    client = GuestwireSandboxClient(target=agent.target)
    async with await client.create(manifest=manifest, snapshot=snapshots) as session:
        odd = root / os.fsdecode(b"two\nlines\xff" + b"x" * 150)
        odd.write_bytes(b"\xff")
        (root / "kept").chmod(0o770)
        (root / "secret").write_text("changed")
        (root / "twin").hardlink_to(root / "kept")
        (root / "python").symlink_to("/usr/bin/python3")
        os.mkfifo(root / "pipe")
    (root / "later").touch()

    saved = json.dumps(client.serialize_session_state(session.state))
    assert agent.target not in saved
    async with await client.resume(client.deserialize_session_state(json.loads(saved))):
        assert {path.name for path in root.iterdir()} == {odd.name, "kept", "secret", "twin", "python"}
        assert [(root / name).read_text() for name in ("kept", "twin", "secret")] == ["given", "given", "fleeting"]
        assert ((root / "kept").stat().st_mode & 0o777, os.readlink(root / "python")) == (0o770, "/usr/bin/python3")


async def test_a_session_without_a_snapshot_goes_on_in_a_targets_guest(session, agent, root):
    (root / "kept").write_text("changed")
    await session.aclose()
    async with await GuestwireSandboxClient(target=agent.target).resume(session.state) as resumed:
        assert (await resumed.read(Path("kept"))).read() == b"changed"


async def test_a_bad_snapshot_is_refused_before_the_workspace_is_cleared(agent, manifest, root, snapshots):
    client = GuestwireSandboxClient(target=agent.target)
    async with await client.create(manifest=manifest, snapshot=snapshots) as session:
        pass
    (stored,) = snapshots.base_path.glob("*.tar")
    with tarfile.open(stored, "w") as archive:
        archive.addfile(tarfile.TarInfo("../escaped"))
    with pytest.raises(sdk.WorkspaceArchiveWriteError, match="parent traversal"):
        await (await client.resume(session.state)).start()
    assert ((root / "kept").exists(), (root.parent / "escaped").exists()) == (True, False)


async def test_a_guest_ends_although_its_start_or_its_snapshot_fails(guests, manifest, snapshots):
    client = GuestwireSandboxClient(launcher=guests.launcher, max_snapshot_bytes=100)
    with pytest.raises(sdk.WorkspaceStartError, match="/dev/null"):
        await (await client.create(manifest=Manifest(root="/dev/null/root"))).start()
    assert guests.alive() == 0

    session = await client.create(manifest=manifest, snapshot=snapshots)
    await session.start()
    resumed = await client.resume(session.state)
    await resumed.start()
    assert guests.alive() == 1
    with pytest.raises(sdk.WorkspaceArchiveReadError) as failed:
        await resumed.aclose()
    assert ("raise max_snapshot_bytes" in failed.value.context["reason"], guests.alive()) == (True, 0)


async def test_root_does_not_save_a_workspace_that_has_become_a_link(session, root, tmp_path):
    # The user is added only after the session has started, because the start would create the account on this machine.
    session.state.manifest.users.append(User(name="alice"))
    root.symlink_to(root.rename(tmp_path / "elsewhere"))
    with pytest.raises(sdk.WorkspaceArchiveReadError) as failed:
        await session.persist_workspace()
    assert "leads through a link" in failed.value.context["reason"]


async def test_a_mount_is_refused():
    mount = S3Mount(bucket="b", mount_strategy=InContainerMountStrategy(pattern=RcloneMountPattern()))
    with pytest.raises(sdk.MountConfigError, match="cannot mount storage at /workspace/data"):
        await GuestwireSandboxClient().create(manifest=Manifest(entries={"data": mount}))


@pytest.mark.full
async def test_a_snapshot_replaces_a_workspace_that_has_read_only_folders(guests, manifest, root, snapshots):
    client = GuestwireSandboxClient(launcher=[*NOT_ROOT, *guests.launcher])
    async with await client.create(manifest=manifest, snapshot=snapshots) as session:
        assert (await session.exec("mkdir -p cache/module; echo saved >cache/module/file; chmod -R a-w cache")).ok()
    (root / "cache/module/file").chmod(0o644)
    (root / "cache/module/file").write_text("changed")
    async with await client.resume(session.state) as session:
        assert (await session.exec("cat cache/module/file")).stdout == b"saved\n"
