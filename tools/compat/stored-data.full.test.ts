// The released agent and gateway write their state, and are killed while commands run. Today's must open it whole.
import { cpSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "@guestwire/client";
import { startAgent } from "@guestwire/testing";
import { folderForTest, isRunning } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";
import { launchGateway, numbers, sh, untilFile } from "../../packages/front-ends/gateway/fixtures/gateway.ts";
import { expectInChangelog } from "./differences.ts";
import { importReleased, startReleasedAgent } from "./release.ts";

const shell = (line: string) => ({ command: "/bin/sh", args: ["-c", line] });

test("today's agent opens the state directory of the released one", async () => {
  // The released client reads from both agents, so that the two sets of records have the same form.
  const released = await importReleased("dist/index.js");
  const folder = folderForTest();
  const args = ["--state-dir", join(folder, "state"), "--memory-dir", folder];
  const oldAgent = await startReleasedAgent({ args });
  onTestFinished(() => oldAgent.stop());
  const writer = await released.connect(oldAgent.target, { reconnectMs: 0 });

  const signsLedger = (id: string) => ({ id, ...shell(`echo ${id} >> ledger`) });
  await writer.exec(signsLedger("quiet"));
  await writer.exec(signsLedger("released"));
  await writer.executions.release("released");
  await writer.executions.cancel("cancelled-before-its-start").catch(() => {});
  await writer.exec({ id: "code-3", ...shell("echo é; echo err >&2; exit 3"), labels: { a: "b" }, cwd: "/tmp" });
  await writer.exec({ id: "killed", ...shell("kill -KILL $$") });
  await writer.exec({ id: "real-time-signal", ...shell("kill -40 $$") });
  await writer.exec({ id: "bytes", command: "true", args: [Uint8Array.of(0xff)] });
  await writer.exec({ id: "cut", command: "seq", args: ["9999"], maxOutputBytes: 100, onOverflow: "truncate" });
  await writer.execScript("exit $1", { id: "script", args: ["4"] });
  await expect(writer.exec({ id: "timed-out", ...shell("sleep 600"), timeoutMs: 50 })).rejects.toThrow();
  await expect(writer.exec({ id: "not-started", command: "/no/such" })).rejects.toThrow();
  await (await writer.spawn({ id: "cancelled", ...shell("sleep 600") })).cancel();
  await (await writer.terminal({ id: "terminal", command: "true", cols: 100, rows: 30 })).exit;
  await writer.executions.wait("terminal");
  const running = await writer.spawn({ id: "running", command: "sleep", args: ["600"], detached: true });
  const defaults = await writer.setDefaults({ env: { KEPT: "yes" } });
  const before = await writer.executions.list();
  await writer.restored({ token: "set-by-restored" });
  await writer.close();
  await oldAgent.kill("SIGKILL");
  expect(readFileSync(join(folder, "state/journal.jsonl"), "utf8")).toMatch(/^{"format":1,/);
  expect(isRunning(running.pid)).toBe(true);

  const untouchedState = join(folder, "copy");
  cpSync(join(folder, "state"), untouchedState, { recursive: true });

  const listings = [];
  // The first start rewrites the journal in today's format, and the second start reads what the first wrote.
  for (const start of ["first", "second"]) {
    const agent = await startAgent({ args, dir: oldAgent.dir });
    onTestFinished(() => agent.stop());
    await expect(released.connect(agent.target), start).rejects.toMatchObject({ code: "UNAUTHENTICATED" });
    const reader = await released.connect(agent.target, { token: "set-by-restored" });
    listings.push(await reader.executions.list());
    expect(isRunning(running.pid)).toBe(false);
    expect(reader.info.defaults).toEqual(defaults);
    expect((await reader.execShell('test "$KEPT" = yes', { id: `check-${start}` })).exit.code).toBe(0);
    await reader.executions.release(`check-${start}`);

    // No used id runs again, whichever client repeats it.
    const todays = await connect(agent.target, { token: "set-by-restored" });
    for (const client of [reader, todays]) {
      expect((await client.exec(signsLedger("quiet"))).exit).toEqual({ kind: "exited", code: 0 });
      await expect(client.exec(signsLedger("released"))).rejects.toMatchObject({ code: "EXPIRED" });
      await expect(client.exec({ ...signsLedger("quiet"), cwd: "/" })).rejects.toMatchObject({
        code: "ALREADY_EXISTS",
      });
      await expect(client.exec(signsLedger("cancelled-before-its-start"))).rejects.toThrow();
      await client.close();
    }
    expect(readFileSync(join(agent.workspace, "ledger"), "utf8")).toBe("quiet\nreleased\n");
    await agent.kill("SIGTERM");
  }

  // A restart drops output and ownership by design. So the measure of "whole" is what the released agent itself shows
  // after a restart. It comes last, because whichever agent opens the state first stops the running command.
  const control = await startReleasedAgent({ args: ["--state-dir", untouchedState, "--memory-dir", folderForTest()] });
  onTestFinished(() => control.stop());
  const controlClient = await released.connect(control.target);
  const controlRecords = await controlClient.executions.list();
  await controlClient.close();
  expect(controlRecords.map(({ id }) => id)).toEqual(before.map(({ id }) => id));
  expectInChangelog("that a restart of the agent interrupts says `truncated`");
  const stopped = {
    status: "interrupted",
    truncated: true,
    finishedAt: expect.any(String),
    killed: [{ pid: running.pid, name: "sleep" }],
  };
  const expected = controlRecords.map((record) => (record.id === "running" ? { ...record, ...stopped } : record));
  expect(listings).toEqual([expected, expected]);
});

test("today's gateway opens the database of the released one, and resumes what was running", async () => {
  const released = await importReleased("packages/gateway/fixtures/gateway.ts");
  const [agentToken, guestSecret, requestSecret] = ["token-of-the-agent", "secret-of-the-guest", "secret-of-a-request"];
  const agent = await startReleasedAgent({ env: { GUESTWIRE_AGENT_TOKEN: agentToken } });
  onTestFinished(() => agent.stop());
  const doomed = await startReleasedAgent();
  onTestFinished(() => doomed.stop());
  const flags = ["--log-bytes", "64K", "--guest", `doomed=${doomed.target}`];
  const old = await released.launchGateway(flags);
  onTestFinished(() => old.stop());
  const entry = { name: "box", target: agent.target, token: agentToken, env: { OF_GUEST: guestSecret } };
  expect((await old.call("POST", "/v1/guests", entry)).status).toBe(201);

  const env = { OF_REQUEST: requestSecret };
  const finished = {
    "both streams": await old.run({ argv: sh("seq 1000; echo é >&2; exit 3"), cwd: "/tmp" }),
    binary: await old.run({ argv: sh("printf '\\377\\0\\376'") }),
    input: await old.run({ argv: ["cat"], stdin: "given" }),
    killed: await old.run({ argv: sh("kill -KILL $$") }),
    "timed out": await old.run({ argv: sh("echo before; sleep 600"), timeoutMs: 200 }),
    "not started": await old.run({ argv: ["/no/such"] }),
    truncated: await old.run({ argv: ["seq", "100000"] }),
    secrets: await old.run({ argv: sh("echo $OF_GUEST $OF_REQUEST"), env }),
    terminal: await old.run({ argv: sh("stty size"), terminal: { cols: 100, rows: 30 } }),
    cancelled: await old.run({ argv: sh("echo up; sleep 600") }),
    interrupted: await old.run({ argv: sh("echo up; sleep 600") }, "doomed"),
  };
  await Promise.all([old.received(finished.cancelled, 3), old.received(finished.interrupted, 3)]);
  await old.call("POST", `/v1/execs/${finished.cancelled}/cancel`);
  await doomed.kill("SIGKILL");
  const replacement = await startReleasedAgent({ dir: doomed.dir });
  onTestFinished(() => replacement.stop());
  const once = [
    "POST",
    "/v1/guests/box/execs",
    { argv: sh("echo ran >> ledger") },
    { "idempotency-key": "k" },
  ] as const;
  const ids = { ...finished, idempotent: (await old.call(...once)).body.id };

  /** The record and the whole log, in base64 so that every byte counts. Reading the log waits for the end. */
  const readAll = async (gateway) => {
    const all = {};
    for (const [name, id] of Object.entries(ids)) {
      const log = (await gateway.log(id, "?encoding=base64")).all;
      all[name] = { log, record: await gateway.record(id) };
    }
    return all;
  };
  await readAll(old);
  const before = await readAll(old);
  expect(new Set(Object.values(before).map(({ record }) => record.status))).toEqual(
    new Set(["exited", "timed_out", "failed", "cancelled", "interrupted"]),
  );

  // This command has printed half of a secret, which the gateway holds back, encrypted, when it is killed.
  const halves = `printf %.9s $OF_REQUEST; ${untilFile("go")}; echo $OF_REQUEST | cut -c 10-`;
  const running = await old.run({ argv: sh(`echo ran >> ledger; seq 100; ${halves}; seq 200; exit 5`), env });
  await old.received(running, numbers(100).length + 9);
  const runningBefore = await old.record(running);
  const order = (await old.call("GET", "/v1/execs")).body.execs.map(({ id }) => id);
  const guestBefore = (await old.call("GET", "/v1/guests/box")).body;
  await old.kill("SIGKILL");
  expect(existsSync(join(old.data, "gateway.db-wal"))).toBe(true);

  const gateway = await launchGateway(flags, old.data);
  onTestFinished(() => gateway.stop());
  expect(gateway.token).toBe(old.token);
  const after = await readAll(gateway);
  // Today's records and events have more fields, and one changes its value.
  expectInChangelog("also a stored one, ends with a `gap` that says `sizeUnknown`, and its record says `truncated`");
  const { log, record } = before.interrupted;
  const gap = { event: "gap", sequence: 3, missingBytes: 0, sizeUnknown: true };
  before.interrupted = { log: [log[0], gap, { ...log[1], truncated: true }], record: { ...record, truncated: true } };
  for (const name of Object.keys(ids)) expect.soft(after[name], name).toMatchObject(before[name]);
  expect((await gateway.call("GET", "/v1/execs")).body.execs.map(({ id }) => id)).toEqual(order);
  await expect.poll(async () => (await gateway.call("GET", "/v1/guests/box")).body).toMatchObject(guestBefore);
  expect((await gateway.call(...once)).body.id).toBe(ids.idempotent);

  expect(await gateway.record(running)).toMatchObject(runningBefore);
  writeFileSync(join(agent.workspace, "go"), "");
  expect(await gateway.log(running)).toMatchObject({
    stdout: `${numbers(100)}${"*".repeat(requestSecret.length)}\n${numbers(200)}`,
    exit: { status: "exited", exitCode: 5, truncated: false },
  });
  expect(readFileSync(join(agent.workspace, "ledger"), "utf8")).toBe("ran\nran\n");
  const fresh = await gateway.run({ argv: sh(`test $OF_GUEST = ${guestSecret} && echo $OF_GUEST`) });
  expect((await gateway.log(fresh)).stdout).toBe(`${"*".repeat(guestSecret.length)}\n`);
});
