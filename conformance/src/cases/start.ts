// Checks that a program gets exactly the arguments and working directory that its start gave, and that concurrent
// starts do not affect each other.
import { Status } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { shell } from "../run/scratch.ts";
import { fourAtATime, GATE, openGate, range, SLEEP } from "./support/programs.ts";
import { follow, OWNER, start } from "./support/reader.ts";
import { TOOL } from "./support/tool.ts";
import { waysToStart } from "./support/ways.ts";

export const starts: Case[] = [
  {
    name: "start/arguments-unchanged",
    rules: ["3.1"],
    async run(t) {
      const args = ["", "a b", "$HOME", "*", "x\ny", "'", '"', "\\", "`id`", "; exit 9", "-n", "~", "é€😀"];
      const result = await t.exec({ command: "printf", args: ["[%s]", ...args] });
      t.like("the result", result, { exit: { code: 0 }, stdout: args.map((arg) => `[${arg}]`).join("") });
    },
  },
  {
    name: "start/argument-vector",
    rules: ["3.1"],
    needs: ["protocol"],
    async run(t) {
      // The list has two Unicode spellings of one letter, to catch a backend that normalises text.
      const odd = [" a ", "\tb\r\n", "\u00e9", "e\u0301", "\ufeff", "\x01\x7f", "%s", "%41", "--", "A=1", "a", "a", ""];
      const args = ["-c", "cat /proc/$$/cmdline; :", ...odd];
      await t.run("mkdir bin; ln -s /bin/sh bin/sh");
      const ways = waysToStart(t);
      for (const { name, run } of ways) {
        // argv[0] must be the command as given, not the path that the backend found, cleaned or resolved.
        for (const command of name === "Exec" ? ["sh", "/bin//sh", "./bin/sh"] : ["sh"]) {
          const { stdout } = await run({ command, args, cwd: t.dir });
          t.equal(`the arguments that ${name} gave ${command}`, String(stdout).split("\0"), [command, ...args, ""]);
        }
      }
    },
  },
  {
    name: "start/long-and-many-arguments",
    rules: ["3.1"],
    async run(t) {
      // Both are within the least limits of every profile.
      const long = "0123456789".repeat(3200);
      t.bytes("one long argument", (await t.exec({ command: "printf", args: ["%s", long] })).stdout, long);
      const many = range(1, 1000).map(String);
      t.bytes("many arguments", (await t.exec({ command: "echo", args: many })).stdout, `${many.join(" ")}\n`);
    },
  },
  {
    name: "start/as-many-arguments-as-linux-takes",
    rules: ["3.1"],
    needs: ["protocol"],
    async run(t) {
      const { maxArgs, maxArgBytes, maxArgsTotalBytes } = t.limits;
      // The shell's own arguments count too.
      const room = maxArgsTotalBytes - 16;
      const many = Math.min(20_000, maxArgs - 3, Math.floor(room / 5));
      const size = Math.min(58_255, maxArgBytes);
      const long = Math.min(18, Math.floor(room / size));
      const count = async (args: string[]): Promise<Buffer> => (await t.exec(t.sh("echo $#", ...args))).stdout;
      t.bytes(`${many} arguments`, await count(range(1, many).map(String)), `${many}\n`);
      t.bytes(`${long} arguments of ${size} bytes`, await count(Array(long).fill("x".repeat(size))), `${long}\n`);
    },
  },
  {
    name: "start/cwd",
    rules: ["3.3"],
    needs: ["cwd"],
    async run(t) {
      const wanted = await t.run('mkdir "$1"; cd "$1"; pwd -P', "a b$é");
      t.like("pwd", await t.exec({ command: "pwd", args: ["-P"], cwd: `${t.dir}/a b$é` }), { stdout: wanted });
    },
  },
  {
    name: "start/default-cwd",
    rules: ["3.3"],
    needs: ["protocol"],
    async run(t) {
      const workspace = t.info.defaults?.workspace ?? "";
      const [stdout, own] = [await t.run('cd "$1"; pwd -P', workspace), await t.run("pwd -P")];
      const pwd = { command: "pwd", args: ["-P"] };
      for (const { name, run } of waysToStart(t)) {
        t.like(`pwd by ${name}, with a cwd`, await run({ ...pwd, cwd: t.dir }), { stdout: own });
        t.like(`pwd by ${name}, with none`, await run(pwd), { stdout, record: { cwd: workspace } });
      }
    },
  },
  {
    name: "start/cwd-as-the-kernel-reads-it",
    rules: ["3.3"],
    needs: ["cwd"],
    async run(t) {
      const here = (await t.run("mkdir -p a/b 'end ' end '$HOME'; ln -s a/b link; pwd -P")).trimEnd();
      const places = { "link/..": "a", link: "a/b", "a//b/./": "a/b", "end ": "end ", $HOME: "$HOME" };
      for (const [given, real] of Object.entries(places)) {
        const result = await t.exec({ command: "pwd", args: ["-P"], cwd: `${t.dir}/${given}` });
        t.like(`pwd in "${given}"`, result, { stdout: `${here}/${real}\n` });
      }
    },
  },
  {
    name: "start/names-that-are-not-utf8",
    rules: ["3.11"],
    needs: ["bytes"],
    async run(t) {
      await t.run(`${TOOL}; mv bin/tool "bin/$(printf '\\376')"; mv bin "$(printf '\\377')"`);
      const request = {
        cwdBytes: Buffer.concat([Buffer.from(`${t.dir}/`), Buffer.of(0xff)]),
        commandBytes: Buffer.from("./\xfe", "latin1"),
        argsBytes: [Buffer.of(0xe9)],
      };
      const wanted = {
        stdout: Buffer.from("tool \xe9\n", "latin1"),
        record: { command: "./\ufffd", args: ["\ufffd"], cwd: `${t.dir}/\ufffd` },
      };
      for (const { name, run } of waysToStart(t)) t.like(name, await run(request), wanted);
    },
  },
  {
    name: "start/spawn-answers-at-once",
    rules: ["3.12"],
    needs: ["exec"],
    async run(t) {
      const { record } = await t.process.spawn({ ...t.sh(SLEEP), id: t.id(), ownerKey: OWNER });
      t.like("the record", record, { status: Status.RUNNING, exit: undefined });
      t.ok("its pid is alive", await t.alive(record?.pid ?? 0), record?.pid);
      const reader = await start(t, t.sh("echo $$"));
      await reader.finish();
      t.bytes("the pid that the program sees", reader.stdout, `${reader.record.pid}\n`);
      await fourAtATime(range(1, 8), async () => {
        const owner = { id: t.id(), ownerKey: OWNER };
        const brief = await t.process.spawn({ ...t.sh("echo $$"), ...owner });
        const output = await follow(t, owner.id, { ownerKey: OWNER });
        await output.finish();
        t.bytes("the pid of a program that ends at once", output.stdout, `${brief.record?.pid}\n`);
      });
    },
  },
  {
    name: "start/side-by-side",
    rules: ["3.13"],
    async run(t) {
      const [waiting] = await Promise.all([t.exec(t.sh(`${GATE}; echo through`)), openGate(t)]);
      t.like("a program that waited for another", waiting, { stdout: "through\n" });
      await fourAtATime(range(1, 24), async (n) => {
        const result = await t.exec({ ...t.sh('cat; echo "$1" >&2; exit "$1"', String(n)), stdin: `in ${n}` });
        t.like(`execution ${n}`, result, { exit: { code: n }, stdout: `in ${n}`, stderr: `${n}\n` });
      });
    },
  },
  {
    name: "start/each-in-its-own-setting",
    rules: ["3.13"],
    needs: ["protocol"],
    async run(t) {
      const numbers = range(1, 32);
      await t.run('mkdir "$@"', ...numbers.map(String));
      const ways = waysToStart(t);
      // A backend that changes its own directory or environment for a start, or shares a buffer, mixes these up.
      const script = `here=$(pwd -P); echo "\${here##*/} $MINE $1"; env | grep '^ONLY_' >&2`;
      await fourAtATime(numbers, async (n) => {
        const env = { MINE: String(n), [`ONLY_${n}`]: "yes" };
        const outcome = await ways[n % ways.length]?.run({ ...shell(script, String(n)), cwd: `${t.dir}/${n}`, env });
        t.like(`execution ${n}`, outcome, { stdout: `${n} ${n} ${n}\n`, stderr: `ONLY_${n}=yes\n` });
      });
    },
  },
  {
    name: "start/end-of-input-is-its-own",
    rules: ["3.13", "3.7"],
    needs: ["live-input"],
    async run(t) {
      // A program that inherited another's pipes would hold them open.
      const first = await t.spawn({ command: "cat", openStdin: true });
      await t.spawn(t.sh(`exec ${SLEEP}`));
      await first.write("a");
      await first.endInput();
      const result = await t.within("the end of a program, while a later one runs", first.finish());
      t.like("its result", result, { exit: { code: 0 }, stdout: "a" });
    },
  },
  {
    name: "start/nothing-carries-over",
    rules: ["3.13"],
    async run(t) {
      const look = { command: "/bin/sh", args: ["-c", 'pwd; umask; echo "$CARRIED"'] };
      const { stdout } = await t.exec(look);
      await t.run("umask 077; export CARRIED=1");
      t.like("a later execution", await t.exec(look), { stdout });
    },
  },
];
