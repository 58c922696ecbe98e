"""The SDK publishes no suite for backends, so a scripted agent uses each of its tools in real guests."""

import base64
import json
import re
import urllib.request
from pathlib import Path

import anyio
import pytest
from agent_process import CLI
from agents import RunConfig, Runner, RunState
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.capabilities import Filesystem, Shell
from agents.sandbox.entries import Dir, File, LocalDir, LocalFile
from agents.sandbox.snapshot import LocalSnapshotSpec
from agents.sandbox.types import Group, Permissions, User
from agents.testing import ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseCustomToolCall

from guestwire import aio
from guestwire.openai_agents import GuestwireSandboxClient, GuestwireSandboxClientOptions

pytestmark = [pytest.mark.anyio, pytest.mark.full, pytest.mark.timeout(1800)]

BOOT_ID = "cat /proc/sys/kernel/random/boot_id"
PNG = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==")
PATCH = """*** Begin Patch
*** Add File: team/new.txt
+added
*** Update File: team/tool.py
@@
-print("old")
+print("patched")
*** End Patch
"""


def shell(call_id, cmd, **options):
    return [function_call("exec_command", {"cmd": cmd, "yield_time_ms": 30_000, **options}, call_id=call_id)]


def outputs_of(items):
    return {item["call_id"]: item["output"] for item in items if item.get("type", "").endswith("call_output")}


def pause_before_the_second_boot(tools):
    async def decide(_context, _arguments, call_id):
        return call_id == "second boot"

    tools.exec_command.needs_approval = decide


async def test_an_agent_uses_every_tool_pauses_and_goes_on_in_a_second_guest(debian_launcher, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("dot.png").write_bytes(PNG)
    Path("bin").mkdir()
    Path("bin/greet").write_text("#!/bin/sh\necho hello from $(id -un)\n")
    Path("bin/greet").chmod(0o755)
    alice = User(name="alice")
    shared = {"group": Group(name="team", users=[alice]), "permissions": Permissions.from_mode(0o775)}
    manifest = Manifest(
        root="/srv/work",
        groups=[shared["group"]],
        entries={
            "bin": LocalDir(src=Path("bin")),
            "dot.png": LocalFile(src=Path("dot.png")),
            "team": Dir(children={"tool.py": File(content=b'print("old")\n', **shared)}, **shared),
        },
    )

    def type_into_the_terminal(call):
        number = int(re.search(r"session ID (\d+)", outputs_of(call.input)["ask"])[1])
        keys = {"session_id": number, "chars": "6\n", "yield_time_ms": 30_000}
        return [function_call("write_stdin", keys, call_id="answer")]

    model = ScriptedModel(
        [
            shell("greet", "bin/greet; pwd"),
            [ResponseCustomToolCall(type="custom_tool_call", name="apply_patch", call_id="patch", input=PATCH)],
            shell("run", "python3 tool.py; (umask 77; echo mine >private)", workdir="team"),
            shell("ask", "read x; test -t 0 && echo $((x * 7))", tty=True, yield_time_ms=0),
            {"responder": type_into_the_terminal},
            [function_call("view_image", {"path": "dot.png"}, call_id="image")],
            shell("first boot", BOOT_ID),
            shell("second boot", f"{BOOT_ID}; cat team/new.txt; echo; cat team/private; bin/greet"),
            [assistant_message("Done.")],
        ]
    )
    capabilities = [Filesystem(), Shell(configure_tools=pause_before_the_second_boot)]
    agent = SandboxAgent(name="a", model=model, default_manifest=manifest, run_as=alice, capabilities=capabilities)
    client = GuestwireSandboxClient(launcher=debian_launcher)
    sandbox = SandboxRunConfig(client=client, snapshot=LocalSnapshotSpec(base_path=tmp_path / "snapshots"))
    config = RunConfig(sandbox=sandbox, tracing_disabled=True)

    paused = await Runner.run(agent, "Work.", run_config=config, max_turns=20)
    state = await RunState.from_json(agent, json.loads(json.dumps(paused.to_state().to_json())))
    (waiting,) = state.get_interruptions()
    state.approve(waiting)
    result = await Runner.run(agent, state, run_config=config)

    assert result.final_output == "Done."
    outputs = outputs_of(result.to_input_list())
    assert base64.b64encode(PNG).decode() in str(outputs.pop("image"))
    printed = {name: output.partition("Process exited with code 0\nOutput:\n")[2] for name, output in outputs.items()}
    assert printed["greet"] == "hello from alice\n/srv/work\n"
    assert printed["run"] == "patched\n"
    assert printed["answer"].endswith("42\r\n")
    second_boot, *rest = printed["second boot"].splitlines()
    assert rest == ["added", "mine", "hello from alice"]
    assert len({printed["first boot"].strip(), second_boot}) == 2


async def test_the_default_guest_serves_a_port_and_saves_and_restores_its_workspace(tmp_path):
    client = GuestwireSandboxClient(launcher=[*CLI, "vm", "start"])
    session = await client.create(
        manifest=Manifest(entries={"index.html": File(content=b"served")}),
        snapshot=LocalSnapshotSpec(base_path=tmp_path),
        options=GuestwireSandboxClientOptions(exposed_ports=(8000,)),
    )
    async with session:
        assert (await session.exec("httpd -p 127.0.0.1:8000")).ok()
        url = (await session.resolve_exposed_port(8000)).url_for("http")
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with await anyio.to_thread.run_sync(direct.open, url) as answer:
            assert await anyio.to_thread.run_sync(answer.read) == b"served"

        assert (await session.exec("ln index.html twin")).ok()
        with await session.persist_workspace() as archive:
            await session.rm("twin")
            await session.hydrate_workspace(archive)
        assert sorted(Path(entry.path).name for entry in await session.ls(".")) == ["index.html", "twin"]


async def test_a_targets_workspace_is_restored_only_if_it_has_changed(debian_launcher, tmp_path):
    async with aio.launch(debian_launcher) as vm:
        client = GuestwireSandboxClient(target=vm.target)
        async with await client.create(snapshot=LocalSnapshotSpec(base_path=tmp_path)) as session:
            # Snapshots leave out named pipes. So if this pipe is gone later, the workspace was restored from the
            # snapshot.
            assert (await session.exec("echo saved >file; mkfifo pipe")).ok()
        async with await client.resume(session.state) as session:
            assert await vm.files.exists("/workspace/pipe")

        await vm.files.write("/workspace/file", "changed")
        async with await client.resume(session.state):
            assert not await vm.files.exists("/workspace/pipe")
            assert await vm.files.read("/workspace/file") == b"saved\n"
