import { text } from "node:stream/consumers";
import { startRelay } from "@guestwire/conformance/relay";
import { debianKernel } from "@guestwire/image";
import { expect, onTestFinished, test } from "vitest";
import { PATIENTLY, sh } from "../test/guest.ts";
import { bareCall } from "../test/nested/bare-call.ts";
import { BUSYBOX, CLOUD_HYPERVISOR, describeOn, FIRECRACKER, type Installation } from "../test/nested/hypervisors.ts";
import { InnerGuest } from "../test/nested/inner-guest.ts";
import { readLedger, signing } from "../test/nested/ledger.ts";

/** Debian 12's cloud kernel has no driver for VMGenID, and Debian 13's has. */
const IMAGES = {
  plain: BUSYBOX,
  vmgenid: { ...BUSYBOX, kernel: () => debianKernel("x64", undefined, "trixie") },
};
/** A client that never takes silence for a lost connection, so that no timeout can be what resumes its calls. */
const NO_SILENCE_LIMIT = { silenceMs: Number.POSITIVE_INFINITY };
const INTERRUPTED = { code: "INTERRUPTED" };

describeOn(FIRECRACKER, IMAGES, (installation) => {
  declareCommonTests(installation);

  test("with VMGenID, a new caller that names the old instance is INTERRUPTED", async () => {
    const guest = await boot(installation, "vmgenid");
    const start = { ...signing("job"), id: "job", instanceId: await instanceId(guest) };
    await guest.snapshot();
    expect(await bareCall(guest.target, "ProcessService/Exec", start)).toHaveProperty("record.id", "job");
    await guest.restore();
    const repeat = await bareCall(guest.target, "ProcessService/Exec", start);
    expect(JSON.stringify(repeat)).toContain("ERROR_CODE_INTERRUPTED");
    expect((await readLedger(guest))("job")).toHaveLength(1);
  });

  test("with VMGenID, clones have distinct instance ids with nobody's help", async () => {
    const guest = await boot(installation, "vmgenid");
    await guest.snapshot();
    expectDistinct(await Promise.all([guest, await guest.clone(), await guest.clone()].map(instanceId)));
  });

  test("a snapshot ends the connection of a caller that waits and never pings", async () => {
    const guest = await boot(installation, "plain");
    const start = { command: "sh", args: ["-c", "touch waiting; sleep 100000"] };
    const outcome = bareCall(guest.target, "ProcessService/Exec", start).catch((error) => error);
    const inspector = await guest.connect();
    await expect.poll(() => sh(inspector, "ls"), PATIENTLY).toBe("waiting");
    await guest.snapshot();
    expect(await outcome).toMatchObject({ code: "ECONNRESET" });
  });
});

describeOn(CLOUD_HYPERVISOR, { plain: BUSYBOX }, declareCommonTests);

function declareCommonTests(installation: Installation): void {
  test("clones generate distinct ids, and after Restored have distinct instance ids and random bytes", async () => {
    const guest = await boot(installation, "plain");
    const original = await instanceId(guest);
    // Whatever the agent keeps in stock for making ids is then part of the snapshot.
    await generatedId(guest);
    await guest.pauseAndSnapshot();
    const clones = [await guest.clone(), await guest.clone()];
    expectDistinct(await Promise.all(clones.map(generatedId)));

    for (const clone of clones) {
      await clone.tellRestored();
      await expect.poll(() => clone.console(), PATIENTLY).toMatch(/"event":"restored".*"reseeded":true/);
    }
    expectDistinct([original, ...(await Promise.all(clones.map(instanceId)))]);
    const clients = await Promise.all(clones.map((clone) => clone.connect()));
    expectDistinct(await Promise.all(clients.map((vm) => sh(vm, "head -c 16 /dev/urandom | xxd -p"))));
    expectDistinct(await Promise.all(clones.map(generatedId)));
  });

  test("a restore brings back the disk of the snapshot, and each clone has its own", async () => {
    const guest = await boot(installation, "plain");
    const write = async (where: InnerGuest, word: string) => sh(await where.connect(), `echo ${word} >>/words; sync`);
    const read = async (where: InnerGuest) =>
      sh(await where.connect(), "echo 3 >/proc/sys/vm/drop_caches; xargs </words");
    await write(guest, "before");
    await guest.snapshot();
    await write(guest, "forgotten");
    await guest.restore();
    const clone = await guest.clone();
    await write(guest, "restored");
    await write(clone, "cloned");
    expect([await read(guest), await read(clone)]).toEqual(["before restored", "before cloned"]);
  });

  test("after a rollback, the client's own retries are INTERRUPTED and do nothing", async () => {
    const guest = await boot(installation, "plain");
    const relay = await startRelay(guest.target);
    onTestFinished(() => relay.close());
    const vm = await guest.connect(NO_SILENCE_LIMIT, relay.target);
    await guest.snapshot();
    // This redials if the hypervisor has reset the connection. Cloud Hypervisor keeps it.
    await vm.stats();

    relay.dropReply();
    relay.refusing = true;
    const calls = Promise.allSettled([
      vm.exec(signing("exec")),
      vm.spawn(signing("spawn")),
      vm.files.makeDirectory("folder"),
      vm.files.writeText("file", "text"),
    ]);
    const inspector = await guest.connect();
    await expect.poll(() => sh(inspector, "ls | xargs"), PATIENTLY).toBe("exec file folder spawn");
    await guest.restore();
    relay.cut();
    relay.refusing = false;

    expect(await calls).toMatchObject(Array(4).fill({ status: "rejected", reason: INTERRUPTED }));
    expect(await sh(vm, "ls")).toBe("");
    const runsOf = await readLedger(guest);
    expect([runsOf("exec").length, runsOf("spawn").length]).toEqual([1, 1]);
  });

  test("after a rollback, a repeat under a chosen id is INTERRUPTED and does not run", async () => {
    const guest = await boot(installation, "plain");
    const vm = await guest.connect();
    await guest.snapshot();
    const start = { ...signing("job"), id: "job" };
    await vm.exec(start);
    await guest.restore();
    await expect(vm.exec(start)).rejects.toMatchObject(INTERRUPTED);
    expect(await sh(vm, "ls")).toBe("");
    expect((await readLedger(guest))("job")).toHaveLength(1);
  });

  test("a stream and a waiting call go on after a snapshot, and a start during the pause runs once", async () => {
    const guest = await boot(installation, "plain");
    // Each has its own connection, so that none is resumed thanks to another's traffic.
    const [streamer, waiter, starter] = await Promise.all([1, 2, 3].map(() => guest.connect(NO_SILENCE_LIMIT)));
    const inspector = await guest.connect();
    await sh(inspector, "mkfifo stream-gate call-gate");
    const script = "seq 1 20000; touch streaming; read go <stream-gate; seq 20001 40000";
    const child = await streamer.spawn({ command: "sh", args: ["-c", script], stdin: false });
    const stream = text(child.stdout);
    const call = sh(waiter, "touch waiting; read go <call-gate; echo answer");
    await expect.poll(() => sh(inspector, "ls | xargs"), PATIENTLY).toContain("streaming waiting");
    await inspector.close();

    await guest.pauseAndSnapshot();
    const start = starter.exec(signing("job"));
    await guest.resume();
    const resumedAt = performance.now();
    const msUntil = (done: Promise<unknown>) => done.then(() => Math.round(performance.now() - resumedAt));
    const opened = guest.connect().then((vm) => sh(vm, "echo >stream-gate; echo >call-gate"));
    const [newClientMs, streamMs, callMs, startMs] = await Promise.all([opened, stream, call, start].map(msUntil));
    console.log(`${installation.hypervisor.name}, from the resume:`, { newClientMs, streamMs, callMs, startMs });

    expect(await stream).toBe(Array.from({ length: 40_000 }, (_, index) => `${index + 1}\n`).join(""));
    expect(await child.exit).toEqual({ kind: "exited", code: 0 });
    expect(await call).toBe("answer");
    expect((await readLedger(guest))("job")).toEqual([
      Buffer.from((await start).stdout)
        .toString()
        .trim(),
    ]);
  });
}

async function boot(installation: Installation, image: keyof typeof IMAGES): Promise<InnerGuest> {
  const guest = await InnerGuest.boot(installation, image);
  const bound = await sh(await guest.connect(), "ls -d /sys/bus/*/drivers/vmgenid/*:* 2>/dev/null | wc -l");
  expect(bound, "VMGenID devices that have a driver").toBe(image === "vmgenid" ? "1" : "0");
  return guest;
}

/** The id that the agent makes up for a start that has none. */
async function generatedId(guest: InnerGuest): Promise<string> {
  return (await bareCall(guest.target, "ProcessService/Exec", { command: "true" })).record.id;
}

async function instanceId(guest: InnerGuest): Promise<string> {
  return (await bareCall(guest.target, "SystemService/Info")).instanceId;
}

function expectDistinct(values: string[]): void {
  expect([...new Set(values)]).toEqual(values);
}
