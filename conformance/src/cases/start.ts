import { Status } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import { refused } from "./errors.ts";
import { fourAtATime, GATE, openGate, range, SLEEP } from "./support/programs.ts";
import { OWNER, type Start, start } from "./support/reader.ts";
import { code } from "./support/records.ts";

const DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const TOOL = `mkdir bin; printf '#!/bin/sh\\necho tool "$@"\\n' > bin/tool; chmod 755 bin/tool`;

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
    name: "start/long-and-many-arguments",
    rules: ["3.1"],
    async run(t) {
      const long = "0123456789".repeat(5000);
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
      const { maxArgs, maxArgsTotalBytes } = t.limits;
      if (maxArgs < 20_002 || maxArgsTotalBytes < 1_100_000) t.unsupported("the backend's own limits are lower");
      const count = async (args: string[]): Promise<Buffer> => (await t.exec(t.sh("echo $#", ...args))).stdout;
      t.bytes("20,000 arguments", await count(range(1, 20_000).map(String)), "20000\n");
      t.bytes("over 1 MiB of them", await count(Array(18).fill("x".repeat(58_255))), "18\n");
    },
  },
  {
    name: "start/awkward-program-name",
    rules: ["3.1", "3.2"],
    async run(t) {
      const name = "a b;$c'd";
      await t.run(`${TOOL}; mv bin/tool "$1"`, name);
      t.like("the result", await t.exec({ command: `${t.dir}/${name}`, args: ["x"] }), { stdout: "tool x\n" });
    },
  },
  {
    name: "start/own-path",
    rules: ["3.2"],
    needs: ["protocol"],
    async run(t) {
      await t.run(`${TOOL}; mkdir closed; : > closed/tool`);
      const env = { PATH: `${t.dir}/missing:${t.dir}/closed:${t.dir}/bin` };
      t.like("past a file that cannot run", await t.exec({ command: "tool", env }), { stdout: "tool\n" });
      const relative = await t.exec({ command: "tool", cwd: t.dir, env: { PATH: "bin" } });
      t.like("a relative entry", relative, { stdout: "tool\n" });
      await t.rejects("a name on the default PATH only", t.exec({ command: "true", env }), "START_FAILED");
    },
  },
  {
    name: "start/relative-path",
    rules: ["3.2"],
    needs: ["cwd"],
    async run(t) {
      await t.run(TOOL);
      for (const command of ["bin/tool", "./bin/../bin/tool"]) {
        t.like(command, await t.exec({ command, cwd: t.dir }), { stdout: "tool\n" });
      }
    },
  },
  {
    name: "start/text-file-without-interpreter",
    rules: ["3.2"],
    async run(t) {
      await t.run(`echo 'echo plain "$1"' > plain; chmod 755 plain`);
      t.like("the result", await t.exec({ command: `${t.dir}/plain`, args: ["a b"] }), { stdout: "plain a b\n" });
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
      const stdout = await t.run('cd "$1"; pwd -P', workspace);
      t.like("pwd", await t.exec({ command: "pwd", args: ["-P"] }), { stdout, record: { cwd: workspace } });
    },
  },
  {
    name: "start/environment-values",
    rules: ["3.4"],
    needs: ["env"],
    async run(t) {
      const env = { EMPTY: "", ODD: "a=b 'c' \"d\" $e\nf é", _low1: "x", HOME: "/elsewhere" };
      const result = await t.exec({ ...t.sh(`printf "[%s]" "\${EMPTY-unset}" "$ODD" "$_low1" "$HOME"`), env });
      t.bytes("the values", result.stdout, `[][${env.ODD}][x][/elsewhere]`);
    },
  },
  {
    name: "start/clean-environment",
    rules: ["3.4"],
    needs: ["protocol"],
    async run(t) {
      const { envNames = [], user, workspace } = t.info.defaults ?? {};
      const found = await environment(t, {});
      const wanted: Record<string, unknown> = { PATH: DEFAULT_PATH, HOME: workspace, LANG: "C.UTF-8" };
      const ofAccount = ["USER", "LOGNAME", "SHELL", ...(user ? ["HOME"] : [])];
      for (const name of [...envNames, ...(await namesOfImage(t)), ...ofAccount, "GUESTWIRE_EXECUTION"]) {
        delete found[name];
        delete wanted[name];
      }
      t.equal("the names", Object.keys(found).sort(), Object.keys(wanted).sort());
      t.like("the environment", found, wanted);
      t.like("with another LANG", await environment(t, { env: { LANG: "C" } }), { LANG: "C" });
      t.like("with an empty HOME", await environment(t, { env: { HOME: "" } }), { HOME: "" });
    },
  },
  {
    name: "start/execution-variable",
    rules: ["3.5"],
    needs: ["protocol"],
    async run(t) {
      const id = t.id();
      t.like("the environment", await environment(t, { id }), { GUESTWIRE_EXECUTION: `${t.info.instanceId}/${id}` });
      await refused(t, "setting it", t.exec({ command: "true", env: { GUESTWIRE_EXECUTION: "x" } }), /env/);
    },
  },
  {
    name: "start/script",
    rules: ["3.10"],
    needs: ["script"],
    async run(t) {
      const script = Buffer.from(`echo "$0" >&2; stat -L -c %a "$0"; printf '[%s]' "$@"; cat; exit 4\n`);
      const request = { script, scriptArgs: ["a b", ""], stdin: Buffer.from("input"), id: t.id() };
      const result = await t.process.exec(request);
      t.like("the record", result.record, { exit: code(4) });
      t.match("the file's mode, the arguments and the input", result.stdout, /^[4-7]00\n\[a b\]\[\]input$/);
      const file = Buffer.from(result.stderr).toString().trim();
      await t.until("the removal of the file", () => t.run('[ -e "$1" ] || echo gone', file));
    },
  },
  {
    name: "start/shell-text-keeps-path",
    rules: ["3.14"],
    needs: ["protocol"],
    async run(t) {
      if (t.info.protocolRevision < 2) t.unsupported("shell_text came with revision 2");
      await t.run(`${TOOL}; echo 'PATH=/usr/bin:/bin:/from-profile' > .profile`);
      const args = ["-lc", 'tool "$0"; echo "$PATH"'];
      const env = { HOME: t.dir, PATH: `${t.dir}/bin:/bin` };
      const result = await t.process.exec({ command: "/bin/sh", args, env, shellText: true, id: t.id() });
      const stdout = `tool /bin/sh\n${env.PATH}:/usr/bin:/from-profile\n`;
      t.like("the answer", result, { stdout, record: { args } });
    },
  },
  {
    name: "start/long-shell-text",
    rules: ["3.14"],
    needs: ["protocol"],
    async run(t) {
      if (t.info.protocolRevision < 2) t.unsupported("shell_text came with revision 2");
      const args = ["-c", `# ${"x".repeat(200_000)}\necho "$0"; cat; exit 4`];
      const request = { command: "/bin/sh", args, shellText: true, stdin: Buffer.from("input"), id: t.id() };
      t.like("the answer", await t.process.exec(request), { stdout: "/bin/sh\ninput", record: { exit: code(4) } });
    },
  },
  {
    name: "start/script-verbatim",
    rules: ["3.10"],
    needs: ["script"],
    async run(t) {
      const script = Buffer.from("\ufeffa\r\n\0$b\xff");
      const result = await t.process.exec({ command: "cat", args: ["--"], script, id: t.id() });
      t.like("the script as cat read it", result, { stdout: script });
      const empty = await t.process.exec({ script: new Uint8Array(), id: t.id() });
      t.like("an empty script", empty, { record: { exit: code(0) } });
    },
  },
  {
    name: "start/names-that-are-not-utf8",
    rules: ["3.11"],
    needs: ["bytes"],
    async run(t) {
      await t.run(`${TOOL}; mv bin/tool "bin/$(printf '\\376')"; mv bin "$(printf '\\377')"`);
      const result = await t.process.exec({
        id: t.id(),
        cwdBytes: Buffer.concat([Buffer.from(`${t.dir}/`), Buffer.of(0xff)]),
        commandBytes: Buffer.from("./\xfe", "latin1"),
        argsBytes: [Buffer.of(0xe9)],
      });
      t.like("the answer", result, {
        stdout: Buffer.from("tool \xe9\n", "latin1"),
        record: { command: "./\ufffd", args: ["\ufffd"], cwd: `${t.dir}/\ufffd` },
      });
    },
  },
  {
    name: "start/spawn-answers-at-once",
    rules: ["3.12"],
    needs: ["protocol"],
    async run(t) {
      const { record } = await t.process.spawn({ ...t.sh(SLEEP), id: t.id(), ownerKey: OWNER });
      t.like("the record", record, { status: Status.RUNNING, exit: undefined });
      t.ok("its pid is alive", await t.alive(record?.pid ?? 0), record?.pid);
      const reader = await start(t, t.sh("echo $$"));
      await reader.finish();
      t.bytes("the pid that the program sees", reader.stdout, `${reader.record.pid}\n`);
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

/** The variables that the guest's own files set for every login. */
async function namesOfImage(t: Context): Promise<string[]> {
  const files = await t.run(
    'for file in /etc/locale.conf /etc/environment /etc/default/locale; do cat "$file" 2> /dev/null; echo; done',
  );
  return files.match(/(?<=^\ufeff?[ \t]*(export[ \t]+)?)\w+(?==)/gm) ?? [];
}

export async function environment(
  t: Context,
  fields: Pick<Start, "id" | "env" | "user">,
): Promise<Record<string, string>> {
  const { stdout } = await t.process.exec({
    command: "cat",
    args: ["/proc/self/environ"],
    cwd: "/",
    id: t.id(),
    ...fields,
  });
  const variables = Buffer.from(stdout)
    .toString()
    .matchAll(/([^=\0]+)=([^\0]*)\0/g);
  return Object.fromEntries([...variables].map(([, name, value]) => [name, value]));
}
