import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "@guestwire/client";
import { isRunning } from "@guestwire/testing/scoped";
import { expect, test } from "vitest";
import { numbers, sh, sharedGateway, untilFile } from "../../fixtures/gateway.ts";

const t = sharedGateway(["--log-bytes", "256K"]);
const touch = (name) => writeFileSync(join(t.agent.workspace, name), "");
const start = (body, headers?) => t.gateway.call("POST", "/v1/guests/box/execs", body, headers);

test("a start is answered 202, and its events end with the exit", async () => {
  const request = { argv: sh('cat; echo "$PWD $A" >&2; exit 3'), cwd: "/", env: { A: "b" }, stdin: "in\n" };
  const { status, body } = await start(request);
  expect({ status, body }).toMatchObject({ status: 202, body: { guest: "box", timeoutMs: 600_000, envNames: ["A"] } });
  const ending = { status: "exited", exitCode: 3, signal: null, durationMs: expect.any(Number), truncated: false };
  expect(await t.gateway.log(body.id)).toMatchObject({
    stdout: "in\n",
    stderr: "/ b\n",
    exit: { ...ending, sequence: 7 },
  });
  expect(await t.gateway.record(body.id)).toMatchObject({ ...ending, outputBytes: 7, pid: expect.any(Number) });
  await using vm = await connect(t.agent.target);
  await expect.poll(() => vm.executions.get(body.id).catch(({ code }) => code)).toBe("EXPIRED");
});

test.each([
  [{ argv: sh("kill -9 $$") }, { status: "exited", exitCode: null, signal: "SIGKILL", signalNumber: 9 }],
  [{ argv: ["sleep", "600"], timeoutMs: 1 }, { status: "timed_out" }],
  [{ argv: ["no-such-program"] }, { status: "failed", exitCode: null, failure: { code: "START_FAILED" } }],
])("%j ends truly", async (request, exit) => {
  expect((await t.gateway.log(await t.gateway.run(request))).exit).toMatchObject(exit);
});

test.each([
  [{}, "argv"],
  [{ argv: [] }, "argv"],
  [{ argv: ["true"], timeoutMs: 0 }, "timeoutMs"],
  [{ argv: ["true"], timeoutMs: 86_400_001 }, "timeoutMs"],
  [{ argv: ["true"], env: { "A-B": "c" } }, "env"],
  [{ argv: ["true"], timeout: 5 }, "timeout"],
  ["{", "JSON"],
])("%j is refused, naming %s", async (request, word) => {
  const message = expect.stringContaining(word);
  expect(await start(request)).toMatchObject({ status: 400, body: { code: "INVALID_ARGUMENT", message } });
});

test("an Idempotency-Key runs once, and belongs to its request", async () => {
  const key = { "idempotency-key": "k" };
  const envs = [
    { A: "1", B: "2" },
    { B: "2", A: "1" },
  ];
  const answers = await Promise.all([...envs, ...envs].map((env) => start({ argv: sh("echo >>runs"), env }, key)));
  expect(new Set(answers.map(({ status, body }) => `${status} ${body.id}`)).size).toBe(1);
  await t.gateway.log(answers[0].body.id);
  expect(readFileSync(join(t.agent.workspace, "runs"), "utf8")).toBe("\n");
  expect(await start({ argv: ["true"] }, key)).toMatchObject({ status: 409, body: { code: "ALREADY_EXISTS" } });
});

test("events resume from any cursor, and leaving does not cancel", async () => {
  const id = await t.gateway.run({ argv: sh(`echo one; ${untilFile("resume")}; echo two`) });
  const first = await t.gateway.events(id);
  expect(await first.until(({ stdout }) => stdout)).toMatchObject({ stdout: "one\n", lastId: "4" });
  await first.leave();
  const second = await t.gateway.events(id, "?cursor=0", { "last-event-id": "4" });
  touch("resume");
  expect(await second.rest()).toMatchObject({ stdout: "two\n", exit: { status: "exited", sequence: 8 } });
  expect((await t.gateway.log(id, "?cursor=2")).stdout).toBe("e\ntwo\n");
  expect((await t.gateway.call("GET", `/v1/execs/${id}/events?cursor=9`)).status).toBe(400);
});

test("text is never cut inside a character, and base64 keeps every byte", async () => {
  const halves = await t.gateway.run({ argv: sh(`printf '\\342\\202'; ${untilFile("half")}; printf '\\254\\377'`) });
  const live = await t.gateway.events(halves);
  await t.gateway.received(halves, 2);
  touch("half");
  expect((await live.rest()).stdout).toBe("€\ufffd");
  expect((await t.gateway.log(halves, "?encoding=base64")).stdout).toBe("4oKs/w==");
  const long = "€".repeat(80_000);
  expect((await t.gateway.log(await t.gateway.run({ argv: ["cat"], stdin: long }))).stdout).toBe(long);
});

test("past the cap each stream keeps its newest bytes, and says so", async () => {
  const id = await t.gateway.run({ argv: sh(`echo warning >&2; ${untilFile("flood")}; seq 200000`) });
  await t.gateway.received(id, 8);
  touch("flood");
  await t.gateway.log(id);
  const { all, stdout, stderr, exit } = await t.gateway.log(id);
  const whole = numbers(200_000);
  expect([stdout, stderr]).toEqual([whole.slice(-262_144), "warning\n"]);
  expect(all[1]).toMatchObject({ event: "gap", missingBytes: whole.length - 262_144 });
  expect(exit).toMatchObject({ truncated: true, sequence: whole.length + 8 });
});

test("cancel stops the tree, and only then can the execution be deleted", async () => {
  const id = await t.gateway.run({ argv: sh("sleep 600 & echo $!; wait") });
  const events = await t.gateway.events(id);
  const { stdout: pid } = await events.until(({ stdout }) => stdout);
  expect(await t.gateway.call("DELETE", `/v1/execs/${id}`)).toMatchObject({ status: 409 });
  expect(await t.gateway.call("POST", `/v1/execs/${id}/cancel`)).toMatchObject({
    status: 202,
    body: { status: "cancelling" },
  });
  expect((await events.rest()).exit).toMatchObject({ status: "cancelled", signal: "SIGTERM" });
  await expect.poll(() => isRunning(Number(pid))).toBe(false);
  expect((await t.gateway.call("DELETE", `/v1/execs/${id}`)).status).toBe(204);
  expect(await t.gateway.call("GET", `/v1/execs/${id}`)).toMatchObject({ status: 404, body: { code: "NOT_FOUND" } });
});

test("the list is paged, newest first, and filtered", async () => {
  const ids = [];
  for (const name of ["missing-1", "missing-2", "missing-3"]) ids.unshift(await t.gateway.run({ argv: [name] }));
  await t.gateway.log(ids[0]);
  const list = async (query) => (await t.gateway.call("GET", `/v1/execs?${query}`)).body;
  const first = await list("status=failed&limit=2");
  const second = await list(`status=failed&limit=1&before=${first.next}`);
  expect([...first.execs, ...second.execs].map(({ id }) => id)).toEqual(ids);
  expect(await list("guest=other")).toEqual({ execs: [], next: null });
});

test("readers that take nothing hold up neither the program nor each other", async () => {
  const id = await t.gateway.run({ argv: sh(`${untilFile("stall")}; seq 4000000; touch stall.done`) });
  const [events, peer] = [await t.gateway.events(id), await t.gateway.socket(id)];
  peer.socket.pause();
  touch("stall");
  await expect.poll(() => existsSync(join(t.agent.workspace, "stall.done"))).toBe(true);
  const { exit } = await t.gateway.log(id);
  peer.socket.resume();
  await peer.closed;
  const { all, stdout } = await events.rest();
  for (const [frames, text] of [
    [all, stdout],
    [peer.frames, peer.text],
  ]) {
    expect(frames.reduce((sum, { missingBytes = 0 }) => sum + missingBytes, text.length)).toBe(exit.sequence);
    expect(text.slice(-16)).toBe("3999999\n4000000\n");
  }
});

test("an execution that someone takes over in the guest is still logged", async () => {
  const id = await t.gateway.run({ argv: sh(`echo one; ${untilFile("taken")}; echo two`) });
  await t.gateway.received(id, 4);
  await using vm = await connect(t.agent.target);
  await vm.attach(id, { takeover: true });
  touch("taken");
  expect(await t.gateway.log(id)).toMatchObject({ stdout: "one\ntwo\n", exit: { exitCode: 0 } });
});
