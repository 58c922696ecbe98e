import type { Case } from "../case.ts";
import { fourAtATime, repeats, SLEEP } from "./support/programs.ts";

const TERMINAL = { cols: 80, rows: 24 };

/** What a program inherits, and what it leaves behind. */
export const hygiene: Case[] = [
  {
    name: "hygiene/own-session",
    rules: ["3.6"],
    needs: ["protocol"],
    async run(t) {
      const [pid, , , , group, session, terminal] = (await t.run("cat /proc/$$/stat; :")).split(" ");
      t.equal("the group, session and terminal", [group, session, terminal], [pid, pid, "0"]);
    },
  },
  {
    name: "hygiene/descriptors",
    rules: ["3.7"],
    async run(t) {
      if (t.has("live-input")) await t.spawn({ ...t.sh(SLEEP), openStdin: true });
      if (t.has("terminal")) await t.spawn({ ...t.sh(SLEEP), terminal: TERMINAL });
      t.equal("the open descriptors", await t.run("ls /proc/$$/fd; :"), "0\n1\n2\n");
    },
  },
  {
    name: "hygiene/stdio-reopens",
    rules: ["3.7"],
    async run(t) {
      const result = await t.exec({ ...t.sh("cat /dev/stdin > /dev/stdout; echo err > /dev/stderr"), stdin: "hi\n" });
      t.like("the result", result, { exit: { code: 0 }, stdout: "hi\n", stderr: "err\n" });
    },
  },
  {
    name: "hygiene/stdio-blocks",
    rules: ["3.7"],
    async run(t) {
      const result = await t.exec({ ...t.sh("cat /proc/$$/fdinfo/[012]; :"), stdin: "x" });
      const flags = [...result.stdout.toString().matchAll(/^flags:\s*(\d+)/gm)].map(([, octal]) =>
        Number(`0o${octal}`),
      );
      const nonBlocking = flags.map((value) => (value & 0o4000) !== 0);
      t.equal("O_NONBLOCK on descriptors 0 to 2", nonBlocking, [false, false, false]);
    },
  },
  {
    name: "hygiene/signal-state",
    rules: ["3.8"],
    async run(t) {
      const { stdout } = await t.exec({ command: "cat", args: ["/proc/self/status"] });
      const masks = stdout.toString().match(/^Sig(Blk|Ign):.*\n/gm) ?? [];
      t.match("the blocked and ignored signals", masks.join(""), /^SigBlk:\s0+\nSigIgn:\s0+\n$/);
    },
  },
  {
    name: "hygiene/no-inherited-protection",
    rules: ["3.8"],
    async run(t) {
      // A backend that was itself started at a disadvantage may have no right to lift it.
      t.between("oom_score_adj", Number(await t.run("cat /proc/self/oom_score_adj")), 0, 1000);
      t.between("the nice value", Number((await t.run("cat /proc/self/stat")).split(" ")[18]), 0, 19);
    },
  },
  {
    name: "hygiene/no-zombies",
    rules: ["5.11"],
    needs: ["protocol"],
    async run(t) {
      const script = "sleep 0.1 >/dev/null 2>&1 & echo $$ >> pids; echo $! >> pids";
      await fourAtATime(repeats(t, 500), () => t.run(script));
      // An orphan that went to another reaper is not the backend's to answer for.
      const look = `for pid in $(cat pids); do
        read -r _ name _ parent _ 2>/dev/null < /proc/$pid/stat && [ "$parent" = $PPID ] && [ $pid != $$ ] && echo $pid
      done; :`;
      await t.until("the reaping of every program and orphan", async () => (await t.run(look)) === "");
    },
  },
  {
    name: "hygiene/no-descriptor-leak",
    rules: ["3.7"],
    needs: ["protocol"],
    exclusive: true,
    timeoutMs: 120_000,
    async run(t) {
      // The serving process need not be the parent of programs, and either could leak.
      const serving = t.has("stats") ? (await t.system.stats({})).agent?.pid : undefined;
      const list = `ls /proc/$PPID/fd ${serving ? `/proc/${serving}/fd` : ""} 2>/dev/null`;
      const count = async (): Promise<number> => Number(await t.run(`${list} | grep -c '^[0-9]' || :`));
      const kinds = [
        () => t.exec({ command: "cat", stdin: "x" }),
        () => t.rejects("a missing program", t.exec({ command: `${t.dir}/x` }), "START_FAILED"),
        async () => (await t.spawn({ command: "true", openStdin: true })).finish(),
        async () => (await t.spawn({ command: "true", terminal: t.has("terminal") ? TERMINAL : undefined })).finish(),
      ];
      for (const kind of kinds) await kind();
      const baseline = await count();
      if (baseline === 0) t.unsupported("the backend's descriptors cannot be seen from its programs");
      await fourAtATime(
        repeats(t, 500).flatMap(() => kinds),
        (kind) => kind(),
      );
      // The program that counts runs while its own start is being tidied up, which moves the count by a few.
      await t.until(`a return to ${baseline} descriptors`, async () => (await count()) <= baseline + 8);
    },
  },
];
