import { Status, StopCause } from "@guestwire/protocol";
import type { Need } from "../backend/backend.ts";
import type { Case } from "../case.ts";
import { refused } from "./errors.ts";
import { COUNT, GATE, meanwhile, openGate, range, runs } from "./support/programs.ts";
import { follow, OWNER, start } from "./support/reader.ts";
import { code, finalRecord, recordOf, spawnOwned } from "./support/records.ts";

export const once: Case[] = [
  {
    name: "once/id-syntax",
    rules: ["4.1"],
    needs: ["protocol"],
    async run(t) {
      const longest = t.id(`${t.id()}_.-Z`.padEnd(128, "9"));
      t.like("128 characters", await t.process.exec({ command: "true", id: longest }), { record: { id: longest } });
      for (const id of [`${longest}9`, "-a", ".a", "a/b", "a b", "é", "a\n"]) {
        await refused(t, `the id ${JSON.stringify(id)}`, t.process.exec({ ...t.sh(COUNT), id }), /^id$/);
      }
      t.equal("the count of runs", await runs(t), 0);
    },
  },
  {
    name: "once/no-id-always-runs",
    rules: ["4.1"],
    needs: ["protocol"],
    async run(t) {
      const results = [await t.process.exec(t.sh(COUNT)), await t.process.exec(t.sh(COUNT))];
      t.equal("the count of ids", new Set(results.map(({ record }) => t.id(record?.id))).size, 2);
      t.equal("the count of runs", await runs(t), 2);
    },
  },
  {
    name: "once/repeated-exec",
    rules: ["4.2"],
    needs: ["protocol"],
    async run(t) {
      const request = { ...t.sh(`${COUNT}; echo $$; echo err >&2; exit 3`), id: t.id(), env: { A: "1", B: "2" } };
      const { stdout, stderr, record } = await t.process.exec(request);
      // A caller in another language may send a map in another order, and a retry may have less time left.
      const again = await t.process.exec({ ...request, env: { B: "2", A: "1" }, timeoutMs: t.limits.execTimeoutMs });
      t.equal("the count of runs", await runs(t), 1);
      t.like("the second answer", again, { stdout, stderr, record: { pid: record?.pid, exit: code(3) } });
    },
  },
  {
    name: "once/racing-execs",
    rules: ["4.2"],
    needs: ["protocol"],
    async run(t) {
      const request = { ...t.sh(`${COUNT}; ${GATE}; echo done`), id: t.id() };
      const calls = meanwhile(Promise.all(range(1, 8).map(() => t.process.exec(request))));
      await openGate(t);
      for (const answer of await calls) t.like("each answer", answer, { stdout: "done\n", record: { exit: code(0) } });
      t.equal("the count of runs", await runs(t), 1);
    },
  },
  {
    name: "once/repeated-spawn",
    rules: ["4.2"],
    needs: ["protocol"],
    async run(t) {
      const request = { ...t.sh(`${COUNT}; echo a; ${GATE}; echo b`), id: t.id(), ownerKey: OWNER };
      const answers = await Promise.all(range(1, 4).map(() => t.process.spawn(request)));
      const reader = await start(t, request);
      for (const { record } of answers) t.like("each record", record, { pid: reader.record.pid, ownerEpoch: 1 });
      await openGate(t);
      await reader.finish();
      t.bytes("the output of a start repeated by Stream", reader.stdout, "a\nb\n");
      t.equal("the count of runs", await runs(t), 1);
    },
  },
  {
    name: "once/repeated-failure",
    rules: ["4.2"],
    needs: ["protocol"],
    async run(t) {
      const request = { command: `${t.dir}/late`, cwd: t.dir, id: t.id() };
      await t.rejects("the first start", t.process.exec(request), "START_FAILED");
      await t.run(`echo '${COUNT}' > late; chmod 755 late`);
      await t.rejects("a repeat once the file exists", t.process.exec(request), {
        code: "START_FAILED",
        errno: "ENOENT",
      });
      t.equal("the count of runs", await runs(t), 0);
    },
  },
  {
    name: "once/lost-reply",
    rules: ["4.2"],
    needs: ["resume"],
    async run(t) {
      const relay = await t.relay();
      const { process, system } = t.connect({ target: relay.target });
      await system.info({});
      relay.stall("down");
      const request = { ...t.sh(`${COUNT}; echo done`), id: t.id() };
      const lost = meanwhile(t.rejects("the call whose reply is lost", process.exec(request)));
      await t.until("the first run", () => runs(t));
      await finalRecord(t, request.id);
      relay.cut();
      await lost;
      t.like("the retry", await t.process.exec(request), { stdout: "done\n", record: { exit: code(0) } });
      t.equal("the count of runs", await runs(t), 1);
    },
  },
  {
    name: "once/another-command",
    rules: ["4.3"],
    needs: ["protocol"],
    async run(t) {
      const request = { ...t.sh(COUNT, "a", "b"), id: t.id() };
      await t.process.exec(request);
      const changes: [string, object, Need?][] = [
        ["command", { command: "sh" }],
        ["the bounds of args", t.sh(COUNT, "ab", "")],
        ["cwd", { cwd: `${t.dir}/.` }],
        ["env", { env: { A: "" } }],
        ["stdin", { stdin: Buffer.from("x") }],
        ["merge_stderr", { mergeStderr: true }],
        ["script", { script: Buffer.from(":") }, "script"],
        ["user", { user: "0" }, "user"],
      ];
      for (const [what, change, need = "protocol"] of changes) {
        if (t.has(need))
          await t.rejects(`a change of ${what}`, t.process.exec({ ...request, ...change }), "ALREADY_EXISTS");
      }
      await t.rejects("a Spawn of it", t.process.spawn({ ...request, ownerKey: OWNER }), "ALREADY_EXISTS");
      t.equal("the count of runs", await runs(t), 1);
    },
  },
  {
    name: "once/refusal-leaves-the-id",
    rules: ["4.4"],
    needs: ["protocol"],
    async run(t) {
      const request = { ...t.sh(COUNT), id: t.id() };
      for (const fault of [
        { cwd: "relative" },
        { requiredCapabilities: ["no-such-thing"] },
        { instanceId: "another" },
      ]) {
        await t.rejects("a refused start", t.process.exec({ ...request, ...fault }));
      }
      await t.process.exec(request);
      t.equal("the count of runs", await runs(t), 1);
    },
  },
  {
    name: "once/cancel-before-start",
    rules: ["4.5"],
    needs: ["protocol"],
    async run(t) {
      const request = { ...t.sh(COUNT), id: t.id() };
      const { record } = await t.process.cancel({ id: request.id });
      t.like("the record", record, { status: Status.CANCELLED, cause: StopCause.CANCEL, exit: undefined });
      await t.rejects("a later Exec", t.process.exec(request), "ABORTED");
      await t.rejects("a later Stream", start(t, request), "ABORTED");
      t.equal("the count of runs", await runs(t), 0);
    },
  },
  {
    name: "once/cancel-overtakes-start",
    rules: ["4.5"],
    needs: ["resume"],
    async run(t) {
      const relay = await t.relay();
      const { process, system } = t.connect({ target: relay.target });
      await system.info({});
      relay.stall("up");
      const id = t.id();
      const delayed = meanwhile(process.spawn({ ...t.sh(COUNT), id, ownerKey: OWNER }));
      await t.process.cancel({ id });
      relay.resume();
      await t.rejects("the delayed Spawn", delayed, "ABORTED");
      t.equal("the count of runs", await runs(t), 0);
    },
  },
  {
    name: "once/another-instance",
    rules: ["4.6"],
    needs: ["protocol"],
    async run(t) {
      const instanceId = "another";
      const request = { ...t.sh(`${COUNT}; echo done`), id: t.id() };
      await t.process.exec({ ...request, instanceId: t.info.instanceId });
      t.like("a known id", await t.process.exec({ ...request, instanceId }), { stdout: "done\n" });
      const id = t.id();
      await t.rejects("a start of an unknown id", t.process.exec({ ...request, id, instanceId }), "INTERRUPTED");
      await t.rejects("Stream of it", follow(t, id, { instanceId }), "INTERRUPTED");
      await t.rejects("Cancel of it", t.process.cancel({ id, instanceId }), "INTERRUPTED");
      await t.rejects("a start after that Cancel", t.process.exec({ ...request, id }), "ABORTED");
      t.equal("the count of runs", await runs(t), 1);
    },
  },
  {
    name: "once/beyond-what-was-seen",
    rules: ["4.8"],
    needs: ["protocol"],
    async run(t) {
      const owner = await spawnOwned(t, { ...t.sh("exec cat"), openStdin: true });
      const { id } = owner;
      await t.rejects("Stream", follow(t, id, { cursor: 1n }), "INTERRUPTED");
      await t.rejects("a takeover", follow(t, id, { cursor: 1n, ownerKey: "next", takeover: true }), "INTERRUPTED");
      await t.rejects("Ack", t.process.ack({ ...owner, cursor: 2n ** 64n - 1n }), "INTERRUPTED");
      await t.rejects("WriteInput", t.process.writeInput({ ...owner, offset: 1n, eof: true }), "INTERRUPTED");
      if (t.has("records")) await t.rejects("ReadOutput", t.process.readOutput({ id, cursor: 1n }), "INTERRUPTED");
      const untouched = {
        status: Status.RUNNING,
        ownerEpoch: 1,
        acknowledged: 0n,
        input: { offset: 0n, ended: false },
      };
      t.like("the record", await recordOf(t, id), untouched);
    },
  },
];
