// Checks resource limits: rlimits, memory, process count and CPU. Every program here limits its own usage, so a backend
// that ignores a limit does the guest no harm.
import { AfterExit, Status, StopCause } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { COUNT, MiB, runs, SLEEP } from "./support/programs.ts";
import { start } from "./support/reader.ts";
import { code, signal } from "./support/records.ts";
import { UNKNOWN_USER } from "./support/users.ts";

/** For each rlimit, its row in /proc/PID/limits and a value that lets `cat` run. */
const RLIMITS: Record<string, [row: string, value: number]> = {
  as: ["address space", 2 ** 40],
  core: ["core file size", 4096],
  cpu: ["cpu time", 1000],
  data: ["data size", 2 ** 39],
  fsize: ["file size", 2 ** 38],
  locks: ["file locks", 900],
  memlock: ["locked memory", 8192],
  msgqueue: ["msgqueue size", 800],
  nofile: ["open files", 100],
  nproc: ["processes", 30_000],
  rss: ["resident set", 2 ** 37],
  rttime: ["realtime timeout", 700_000],
  sigpending: ["pending signals", 600],
  stack: ["stack size", 4 * MiB],
};

export const resources: Case[] = [
  {
    name: "resources/never-ignored",
    rules: ["14.5"],
    needs: ["protocol"],
    async run(t) {
      const asked = [
        ["limits.memory", { memoryBytes: BigInt(64 * MiB) }],
        ["limits.pids", { pids: 16 }],
        ["limits.cpus", { cpus: 1 }],
        ["limits.rlimits", { rlimits: { core: { soft: 0n, hard: 0n } } }],
      ] as const;
      for (const [capability, limits] of asked) {
        const call = t.process.exec({ ...t.sh(COUNT), id: t.id(), limits });
        if (t.has(capability)) t.like(capability, (await call).record, { exit: code(0) });
        else await t.rejects(capability, call, { code: "UNSUPPORTED", capability });
      }
      t.equal("the count of runs", await runs(t), asked.filter(([capability]) => t.has(capability)).length);
    },
  },
  {
    name: "resources/rlimits",
    rules: ["14.6"],
    needs: ["limits.rlimits"],
    async run(t) {
      const look = "ulimit -S -n; ulimit -H -n; ulimit -S -t; ulimit -H -t";
      const before = await t.run(look);
      const hard = before.endsWith("unlimited\n") ? undefined : 1000n;
      const rlimits = { nofile: { soft: 64n, hard: 128n }, cpu: { soft: 1000n, hard } };
      const result = await t.process.exec({ ...t.sh(look), id: t.id(), limits: { rlimits } });
      t.bytes("the limits", result.stdout, `64\n128\n1000\n${hard ?? "unlimited"}\n`);
      t.equal("the limits of the next execution", await t.run(look), before);
    },
  },
  {
    name: "resources/every-rlimit",
    rules: ["14.6"],
    needs: ["limits.rlimits", "exec"],
    async run(t) {
      const before = rlimitsIn(await t.run("cat /proc/self/limits"));
      // The values all differ, some need more than 32 bits, and none exceeds what the guest allows.
      const asked = Object.entries(RLIMITS).map(([name, [row, value]]) => {
        const hard = Math.min(value, before[row]?.[1] ?? 0);
        return { name, row, soft: Math.max(hard - 1, 0), hard };
      });
      const rlimits = Object.fromEntries(
        asked.map(({ name, soft, hard }) => [name, { soft: BigInt(soft), hard: BigInt(hard) }]),
      );
      const wanted = Object.fromEntries(asked.map(({ row, soft, hard }) => [row, [soft, hard]]));
      const request = { command: "cat", args: ["/proc/self/limits"], cwd: "/", limits: { rlimits } };
      const hardOnes = (limits: typeof before) => Object.values(limits).map(([, hard]) => hard);
      const ways = [
        {},
        ...(t.has("user") ? [{ user: UNKNOWN_USER }] : []),
        ...(t.has("terminal") ? [{ terminal: {} }] : []),
      ];
      for (const way of ways) {
        const [reader, beside] = await Promise.all([start(t, { ...request, ...way }), t.run("cat /proc/self/limits")]);
        await reader.finish();
        t.like(`the limits of a Stream with ${JSON.stringify(way)}`, rlimitsIn(String(reader.stdout)), wanted);
        t.equal("the hard limits of an execution beside it", hardOnes(rlimitsIn(beside)), hardOnes(before));
      }
    },
  },
  {
    name: "resources/absent-and-zero",
    rules: ["14.6", "14.5"],
    needs: ["limits.rlimits"],
    async run(t) {
      const exec = (rlimits: Record<string, { soft?: bigint; hard?: bigint }>) =>
        t.process.exec({ command: "cat", args: ["/proc/self/limits"], id: t.id(), limits: { rlimits } });
      const under = async (rlimits: Parameters<typeof exec>[0]) =>
        rlimitsIn(Buffer.from((await exec(rlimits)).stdout).toString());
      const before = await under({});
      const found = await under({ nofile: {}, locks: { soft: 0n, hard: 0n } });
      const [soft = 0, hard = 0] = found["open files"] ?? [];
      t.between("the hard limit of an absent nofile", hard, before["open files"]?.[1] ?? 0, Infinity);
      t.equal("its soft limit", soft, hard);
      t.equal("a limit of 0", found["file locks"], [0, 0]);
      if (before["core file size"]?.[1] === Infinity)
        t.like("an absent core", await under({ core: {} }), { "core file size": [Infinity, Infinity] });
      await t.rejects("more open files than Linux allows anybody", exec({ nofile: { soft: 64n, hard: 2n ** 40n } }));
    },
  },
  {
    name: "resources/file-size",
    rules: ["14.6"],
    needs: ["limits.rlimits"],
    async run(t) {
      const rlimits = { fsize: { soft: 1000n, hard: 1000n }, core: { soft: 0n, hard: 0n } };
      const command = { command: "dd", args: ["if=/dev/zero", `of=${t.dir}/file`, "bs=500", "count=3"], cwd: t.dir };
      const { record } = await t.process.exec({ ...command, id: t.id(), limits: { rlimits } });
      t.like("death by SIGXFSZ", record, { status: Status.EXITED, exit: signal(25) });
      t.equal("the size of the file", Number(await t.run("wc -c < file")), 1000);
    },
  },
  {
    name: "resources/memory",
    rules: ["14.7"],
    needs: ["limits.memory"],
    async run(t) {
      const limit = 16 * MiB;
      const using = (bytes: number) =>
        t.process.exec({
          command: "dd",
          args: ["if=/dev/zero", "of=/dev/null", `bs=${bytes}`, "count=1"],
          id: t.id(),
          limits: { memoryBytes: BigInt(limit) },
        });
      const within = (await using(limit / 4)).record;
      t.like("within the limit", within, { exit: code(0), cause: StopCause.UNSPECIFIED });
      const peak = within?.usage?.peakMemoryBytes;
      if (peak !== undefined) t.between("its peak", peak, limit / 4, limit);
      const wanted = { status: Status.EXITED, exit: signal(9), cause: StopCause.OUT_OF_MEMORY };
      t.like("past the limit", (await using(2 * limit)).record, wanted);
      const inAChild = t.sh(`dd if=/dev/zero of=/dev/null bs=${2 * limit} count=1 && echo unlimited; :`);
      const limited = await t.process.exec({ ...inAChild, id: t.id(), limits: { memoryBytes: BigInt(limit) } });
      t.bytes("what a child past the limit went on to print", limited.stdout, "");
      t.like("the next execution, which has no limit", await t.exec(inAChild), { stdout: "unlimited\n" });
    },
  },
  {
    name: "resources/pids",
    rules: ["14.8"],
    needs: ["limits.pids"],
    async run(t) {
      const command = t.sh(`for i in 1 2 3 4 5 6 7 8; do ${SLEEP} & echo $!; done`);
      const { stdout } = await t.process.exec({
        ...command,
        id: t.id(),
        afterExit: AfterExit.KILL,
        limits: { pids: 4 },
      });
      const pids = new Set(Buffer.from(stdout).toString().match(/\d+/g));
      t.equal("the count of children beside the shell", pids.size, 3);
    },
  },
  {
    name: "resources/cpus",
    rules: ["14.9"],
    needs: ["limits.cpus"],
    async run(t) {
      const request = { ...t.sh("while :; do :; done"), id: t.id(), timeoutMs: 2000, limits: { cpus: 0.05 } };
      const usage = (await t.process.exec(request)).record?.usage;
      if (!usage) return t.fail("the record", "its usage", "none");
      // The kernel throttles by periods and by ticks, so a short run may overshoot.
      t.between("the CPU time in ms", usage.userCpuMs + usage.systemCpuMs, 1, 0.1 * usage.wallMs + 100);
    },
  },
];

/** The soft and the hard limit in each row of /proc/PID/limits. */
function rlimitsIn(table: string): Record<string, number[]> {
  const rows = [...table.matchAll(/^Max (.+?) +(\d+|unlimited) +(\d+|unlimited)/gm)];
  const numberOf = (value: string): number => (value === "unlimited" ? Infinity : Number(value));
  return Object.fromEntries(rows.map(([, row, ...values]) => [row, values.map(numberOf)]));
}
