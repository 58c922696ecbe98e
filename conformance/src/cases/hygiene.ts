// Checks what a program inherits: its own session, only descriptors 0 to 2, blocking stdio, default signal handling,
// and none of the backend's priority or umask changes.
import type { Command } from "../backend/backend.ts";
import type { Case, Context } from "../case.ts";
import { fourAtATime, repeats, SLEEP } from "./support/programs.ts";
import { exerciseRarePaths } from "./support/rare-paths.ts";
import { execute, streamedWays } from "./support/ways.ts";

const TERMINAL = { cols: 80, rows: 24 };
const NO_SIGNALS = /^SigBlk:\s0+\nSigIgn:\s0+\n$/;

export const hygiene: Case[] = [
  {
    name: "hygiene/own-session",
    rules: ["3.6"],
    needs: ["protocol"],
    async run(t) {
      for (const { what, stdout } of await inEverySetting(t, t.sh("cat /proc/$$/stat; :"))) {
        const [pid, , , , group, session, terminal] = stdout.split(" ");
        t.equal(`the group, session and terminal by ${what}`, [group, session, terminal], [pid, pid, "0"]);
      }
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
      t.equal("O_NONBLOCK on descriptors 0 to 2", nonBlocking(String(result.stdout)), [false, false, false]);
    },
  },
  {
    name: "hygiene/signal-state",
    rules: ["3.8"],
    async run(t) {
      const { stdout } = await t.exec({ command: "cat", args: ["/proc/self/status"] });
      t.match("the blocked and ignored signals", signalMasks(String(stdout)), NO_SIGNALS);
    },
  },
  {
    name: "hygiene/no-inherited-protection",
    rules: ["3.8"],
    async run(t) {
      // Worse values than the default are allowed, because a backend that was started with them may lack the right to
      // undo them.
      t.between("oom_score_adj", Number(await t.run("cat /proc/self/oom_score_adj")), 0, 1000);
      t.between("the nice value", Number((await t.run("cat /proc/self/stat")).split(" ")[18]), 0, 19);
    },
  },
  {
    name: "hygiene/descriptors-in-every-setting",
    rules: ["3.7"],
    needs: ["protocol"],
    async run(t) {
      // Reopening /dev/stdin or /dev/stdout must work. It does for a pipe, /dev/null or a file, but not for a socket.
      const look =
        "ls /proc/$$/fd; cat /proc/$$/fdinfo/[012] | grep ^flags; (: < /dev/stdin) && echo ok >> /dev/stdout";
      for (const { what, stdout } of await inEverySetting(t, t.sh(look))) {
        t.match(`the descriptors by ${what}`, stdout, /^0\n1\n2\n(flags:.*\n){3}ok\n$/);
        t.equal(`O_NONBLOCK on descriptors 0 to 2 by ${what}`, nonBlocking(stdout), [false, false, false]);
      }
    },
  },
  {
    name: "hygiene/descriptors-of-starts-at-once",
    rules: ["3.7", "3.13"],
    async run(t) {
      // A pipe that is marked close-on-exec only after its creation can leak into a program that starts in between.
      await fourAtATime(repeats(t, 48), async () => {
        t.like("the open descriptors", await t.exec({ ...t.sh("ls /proc/$$/fd; :"), stdin: "x" }), {
          stdout: "0\n1\n2\n",
        });
      });
    },
  },
  {
    name: "hygiene/state-in-every-setting",
    rules: ["3.8"],
    needs: ["protocol"],
    async run(t) {
      const args = ["status", "oom_score_adj", "stat"].map((file) => `/proc/self/${file}`);
      for (const { what, stdout } of await inEverySetting(t, { command: "cat", args })) {
        t.match(`the blocked and ignored signals by ${what}`, signalMasks(stdout), NO_SIGNALS);
        const [adjustment, stat = ""] = stdout.trimEnd().split("\n").slice(-2);
        t.between(`oom_score_adj by ${what}`, Number(adjustment), 0, 1000);
        t.between(`the nice value by ${what}`, Number(stat.split(" ")[18]), 0, 19);
      }
    },
  },
  {
    name: "hygiene/after-odd-jobs",
    rules: ["3.7", "3.8"],
    needs: ["protocol"],
    async run(t) {
      await exerciseRarePaths(t);
      t.equal("the open descriptors of a later program", await t.run("ls /proc/$$/fd; :"), "0\n1\n2\n");
      const { stdout } = await execute(t, { command: "cat", args: ["/proc/self/status"] });
      t.match("the blocked and ignored signals of a later program", signalMasks(String(stdout)), NO_SIGNALS);
    },
  },
  {
    name: "hygiene/umask",
    rules: ["3.15"],
    needs: ["protocol"],
    revision: 3,
    async run(t) {
      // The case cannot know which umask the backend was started with. But no real one masks the owner's bits, as 177
      // does, which a backend typically sets to create a private socket and may forget to restore.
      const first = await t.run("umask");
      t.equal(`the owner's part of the umask ${first.trim()}`, Number.parseInt(first, 8) & 0o700, 0);
      await t.run("umask 027; umask 777");
      await exerciseRarePaths(t);
      for (const { what, stdout } of await inEverySetting(t, t.sh("umask"))) {
        t.equal(`the umask by ${what}, against the first`, stdout, first);
      }
    },
  },
];

/** Runs a command by each way to start, and with each arrangement of its pipes. */
async function inEverySetting(t: Context, command: Command): Promise<{ what: string; stdout: string }[]> {
  const starts: Record<string, () => Promise<{ stdout: Buffer }>> = {
    Exec: () => execute(t, command),
    "Exec with stdin": () => execute(t, { ...command, stdin: Buffer.from("x") }),
    "Exec with merge_stderr": () => execute(t, { ...command, mergeStderr: true }),
  };
  for (const { name, run } of streamedWays(t)) {
    starts[name] = () => run(command);
    starts[`${name} with open_stdin and merge_stderr`] = () => run({ ...command, openStdin: true, mergeStderr: true });
  }
  const outcomes = [];
  for (const [what, run] of Object.entries(starts)) outcomes.push({ what, stdout: String((await run()).stdout) });
  return outcomes;
}

/** For each descriptor in some files of /proc/PID/fdinfo, whether it has O_NONBLOCK. */
function nonBlocking(fdinfo: string): boolean[] {
  return [...fdinfo.matchAll(/^flags:\s*(\d+)/gm)].map(([, octal]) => (Number(`0o${octal}`) & 0o4000) !== 0);
}

function signalMasks(status: string): string {
  return (status.match(/^Sig(Blk|Ign):.*\n/gm) ?? []).join("");
}
