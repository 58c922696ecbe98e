import { cpSync, mkdtempSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { runCli, signalPid, startAgent } from "@guestwire/testing";
import { isRunning } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";
import { launchGateway, numbers, ownGateway, sh, untilFile } from "../../fixtures/gateway.ts";
import { loadSqlite } from "../store/load-sqlite.ts";

const Sqlite = await loadSqlite();

const stored = (data) =>
  readdirSync(data)
    .map((name) => readFileSync(join(data, name), "latin1"))
    .join();

test("after kill -9, again and again, the log is whole and the command ran once", async () => {
  // The agent has no history and a small window, so it holds only the output that the gateway has not acknowledged.
  const { gateway, agent } = await ownGateway(
    ["--log-bytes", "64M"],
    ["--retain-bytes", "0", "--window-bytes", "65536"],
  );
  const rounds = [1, 2, 3].map((round) => `seq 300000; echo ${round} >&2; ${untilFile(`go${round}`)}`);
  const id = await gateway.run({ argv: sh(`echo >>runs; ${rounds.join("; ")}; cat; exit 5`), stdin: "last words" });
  const round = numbers(300_000);
  const seen = { stdout: "", stderr: "", lastId: "0" };
  for (const turn of [1, 2, 3, 4]) {
    const events = await gateway.events(id, "", { "last-event-id": seen.lastId });
    const due = (turn - 0.9) * round.length - seen.stdout.length;
    const { stdout, stderr, lastId } = await events.until((log) => turn < 4 && log.stdout.length > Math.max(due, 0));
    Object.assign(seen, { stdout: seen.stdout + stdout, stderr: seen.stderr + stderr, lastId });
    if (turn === 4) break;
    await gateway.kill("SIGKILL");
    await events.leave().catch(() => {});
    writeFileSync(join(agent.workspace, `go${turn}`), "");
    await gateway.start();
  }
  const log = await gateway.log(id);
  for (const { stdout, stderr } of [seen, log]) {
    expect(stdout === `${round.repeat(3)}last words`).toBe(true);
    expect(stderr).toBe("1\n2\n3\n");
  }
  expect(log.exit).toMatchObject({ status: "exited", exitCode: 5, truncated: false });
  expect(readFileSync(join(agent.workspace, "runs"), "utf8")).toBe("\n");
});

test("an ending is confirmed only once it is stored, so the guest keeps it while the disk is full", async () => {
  const { gateway, agent } = await ownGateway([], ["--max-finished", "2"]);
  const restartAfter = async (sql) => {
    await gateway.kill("SIGKILL");
    new Sqlite(join(gateway.data, "gateway.db")).exec(sql).close();
    await gateway.start();
  };
  await restartAfter(`CREATE TRIGGER full BEFORE UPDATE ON executions WHEN NEW.finished_ms IS NOT NULL
                      BEGIN SELECT RAISE(FAIL, 'the disk is full'); END`);
  const id = await gateway.run({ argv: sh("echo out; exit 5") });
  await expect.poll(() => gateway.cli.stderr).toContain("store-failed");
  // The agent keeps only two finished records, so these commands would evict the first one if it had been confirmed.
  for (let count = 0; count < 4; count++) await runCli(["exec", "--target", agent.target, "true"]);
  await restartAfter("DROP TRIGGER full");
  expect(await gateway.log(id)).toMatchObject({ stdout: "out\n", exit: { status: "exited", exitCode: 5 } });
});

test("a secret split across kill -9 is redacted, never stored in clear, and deleted at the end", async () => {
  const { gateway, agent } = await ownGateway();
  const entry = { name: "keyed", target: agent.target, env: { OF_GUEST: "swordfish-of-the-guest" } };
  expect((await gateway.call("POST", "/v1/guests", entry)).status).toBe(201);
  const line = `printf %.15s "$KEY"; ${untilFile("err")}; echo "$OF_GUEST" >&2; ${untilFile("go")}; echo "\${KEY#???????????????}"`;
  const id = await gateway.run(
    { argv: [...sh(line), "correct-horse-battery"], env: { KEY: "correct-horse-battery" } },
    "keyed",
  );
  await gateway.received(id, 15);
  writeFileSync(join(agent.workspace, "err"), "");
  const before = await (await gateway.events(id)).until(({ stderr }) => stderr);
  expect(before).toMatchObject({ stdout: "", stderr: `${"*".repeat(22)}\n` });
  await gateway.kill("SIGKILL");
  expect(stored(gateway.data)).not.toMatch(/correct-horse|swordfish/);

  renameSync(join(gateway.data, "key"), join(agent.dir, "key"));
  await expect(gateway.start()).rejects.toThrow("another key");
  renameSync(join(agent.dir, "key"), join(gateway.data, "key"));
  await gateway.start();
  writeFileSync(join(agent.workspace, "go"), "");
  expect(await gateway.log(id, `?cursor=${before.lastId}`)).toMatchObject({
    stdout: `${"*".repeat(21)}\n`,
    stderr: "",
  });
  const told = [await gateway.record(id), await gateway.call("GET", "/v1/guests"), await gateway.kill("SIGTERM")];
  expect(JSON.stringify(told) + stored(gateway.data)).not.toMatch(/correct-horse|swordfish/);
  const database = new Sqlite(join(gateway.data, "gateway.db"));
  const sealed = database.prepare("SELECT sealed_start, sealed_held FROM executions JOIN logs ON number = execution");
  expect(sealed.all()).toEqual([{ sealed_start: null, sealed_held: null }]);
  database.close();
});

test("a terminal outlives the gateway, and a cancel outlives both a silent guest and kill -9", async () => {
  const { gateway, agent } = await ownGateway();
  const id = await gateway.run({ argv: ["cat"], terminal: true });
  expect((await gateway.kill("SIGTERM")).code).toBe(0);
  await gateway.start();
  const peer = await gateway.socket(id, "?readOnly=false");
  peer.socket.send(Buffer.from("hi\n"));
  await expect.poll(() => peer.text).toBe("hi\r\nhi\r\n");

  await gateway.kill("SIGKILL");
  signalPid(agent.pid, "SIGSTOP");
  onTestFinished(() => signalPid(agent.pid, "SIGCONT"));
  await gateway.start();
  expect((await gateway.call("POST", `/v1/execs/${id}/cancel`)).body.status).toBe("cancelling");
  await gateway.kill("SIGKILL");
  signalPid(agent.pid, "SIGCONT");
  await gateway.start();
  expect((await gateway.log(id)).exit.status).toBe("cancelled");
});

test("a replaced guest's executions are interrupted and never run again, and logs outlive it", async () => {
  const both = await ownGateway();
  const { gateway } = both;
  const id = await gateway.run({ argv: sh("echo >>runs; echo before; exec cat"), stdin: true });
  await gateway.received(id, 7);
  await both.agent.kill("SIGKILL");
  await expect.poll(async () => (await gateway.call("GET", "/v1/guests/box")).body.state).toBe("down");
  const refused = await gateway.call("POST", "/v1/guests/box/execs", { argv: ["true"] });
  expect(refused).toMatchObject({ status: 503, body: { code: "UNAVAILABLE", detail: { started: "no" } } });
  both.agent = await startAgent({ dir: both.agent.dir });
  const lost = { stdout: "before\n", exit: { status: "interrupted", exitCode: null, signal: null, truncated: true } };
  expect(await gateway.log(id)).toMatchObject(lost);
  expect((await gateway.log(id)).all.at(-2)).toMatchObject({ event: "gap", sizeUnknown: true });
  expect((await gateway.log(await gateway.run({ argv: ["cat", "runs"] }))).stdout).toBe("\n");
  await both.agent.stop();
  expect(await gateway.log(id)).toMatchObject(lost);
});

test("a silent guest holds up no other, and removing a guest stops what it runs", async () => {
  const { gateway, agent } = await ownGateway(["--guest", "here=local:"]);
  const id = await gateway.run({ argv: ["sleep", "600"] });
  signalPid(agent.pid, "SIGSTOP");
  onTestFinished(() => signalPid(agent.pid, "SIGCONT"));
  const stuck = gateway.call("POST", "/v1/guests/box/exec", { argv: ["echo", "late"] });
  expect((await gateway.log(await gateway.run({ argv: ["echo", "fine"] }, "here"))).stdout).toBe("fine\n");
  signalPid(agent.pid, "SIGCONT");
  expect((await stuck).body.stdout).toBe("late\n");

  expect((await gateway.call("DELETE", "/v1/guests/box")).status).toBe(204);
  const { status, pid } = await gateway.record(id);
  expect([status, isRunning(Number(pid))]).toEqual(["cancelled", false]);
  expect((await gateway.call("GET", "/v1/guests")).body.guests).toMatchObject([{ name: "here", state: "up" }]);
});

test("retention removes only what has finished", async () => {
  const { gateway } = await ownGateway(["--retention", "100ms"]);
  const [running, done] = [await gateway.run({ argv: ["sleep", "600"] }), await gateway.run({ argv: ["true"] })];
  await expect.poll(() => gateway.record(done)).toMatchObject({ code: "NOT_FOUND" });
  expect(await gateway.record(running)).toMatchObject({ status: "running" });
});

test("the later output of children can be read in the guest", async () => {
  const { gateway, agent } = await ownGateway();
  const id = await gateway.run({ argv: sh(`(${untilFile("later")}; echo later; sleep 300) & echo up`) });
  expect(await gateway.log(id)).toMatchObject({ stdout: "up\n", exit: { outputLeftOpen: true, truncated: false } });
  writeFileSync(join(agent.workspace, "later"), "");
  const env = { GUESTWIRE_TARGET: `${gateway.url}/guests/box`, GUESTWIRE_TOKEN: gateway.token };
  await expect.poll(async () => (await runCli(["logs", id], { env })).stdout).toBe("up\nlater\n");
});

test("a filter that may be holding output back is in the ending", async () => {
  const { gateway } = await ownGateway();
  const id = await gateway.run({ argv: ["bash", "-c", "exec > >(sort); sleep 300 & echo held"] });
  expect((await gateway.log(id)).exit).toMatchObject({ outputLeftOpen: true, filterLeftRunning: true });
});

test("a database of schema 1 opens with all that it holds; one in use, or from the future, is refused", async () => {
  const data = mkdtempSync(join(tmpdir(), "guestwire-gateway-"));
  cpSync(new URL("../../fixtures/schema-1", import.meta.url), data, { recursive: true });
  const gateway = await launchGateway(["--retention", "off"], data);
  onTestFinished(gateway.stop);
  const { execs } = (await gateway.call("GET", "/v1/execs")).body;
  expect(execs).toMatchObject([
    { status: "running", guest: "sample", masked: false, labels: {}, limits: {} },
    { status: "exited", exitCode: 3, masked: true, truncated: false, outputLeftOpen: false, filterLeftRunning: false },
  ]);
  expect(await gateway.log(execs[1].id)).toMatchObject({ stdout: "out ************\n", stderr: "err\n" });
  expect((await gateway.call("GET", "/v1/counts")).body.counts).toMatchObject([{ running: 1, failed: 1 }]);
  const search = new URLSearchParams({ outcome: "failed", command: execs[1].argv.at(-1) });
  expect((await gateway.call("GET", `/v1/execs?${search}`)).body.execs).toEqual([execs[1]]);
  expect((await gateway.call("GET", "/v1/guests/sample")).body.envNames).toEqual(["SAMPLE"]);
  const peer = await gateway.socket(execs[0].id);
  await expect.poll(() => peer.text).toBe("held sample");

  const second = () => runCli(["gateway", "--data", data, "--listen", "127.0.0.1:0"]);
  expect(await second()).toMatchObject({ code: 125, stderr: expect.stringContaining("another gateway is using it") });
  await gateway.kill("SIGTERM");
  new Sqlite(join(data, "gateway.db")).exec("PRAGMA user_version = 99").close();
  expect(await second()).toMatchObject({ code: 125, stderr: expect.stringContaining("version 99") });
});
