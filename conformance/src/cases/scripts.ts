// Checks starts that carry program text: a `script`, which the backend stores in a private file, and a shell's command
// string under `shell_text`.
import type { Case, Context } from "../case.ts";
import { shellQuote } from "../shell-quote.ts";
import { lookUntil } from "./support/looking.ts";
import { GATE, lineIn, meanwhile, openGate, SLEEP } from "./support/programs.ts";
import { lengthened } from "./support/rare-paths.ts";
import { start } from "./support/reader.ts";
import { code } from "./support/records.ts";
import { TOOL } from "./support/tool.ts";
import { execute, waysToStart } from "./support/ways.ts";

export const scripts: Case[] = [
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
      await removed(t, file);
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
    name: "start/script-among-arguments",
    rules: ["3.10"],
    needs: ["script"],
    async run(t) {
      const fields = { script: Buffer.from("the script"), scriptArgs: ["c", ""] };
      const command = t.sh('printf "[%s]" "$1" "$(cat "$2")" "$3" "$4" $#', "a b");
      for (const { name, run } of waysToStart(t)) {
        t.like(name, await run({ ...command, ...fields }), { stdout: "[a b][the script][c][][4]" });
      }
    },
  },
  {
    name: "start/script-lasts-as-long-as-its-program",
    rules: ["3.10", "3.13"],
    needs: ["script", "exec"],
    async run(t) {
      const text = `cd ${shellQuote(t.dir)} || exit; echo "$0" > path; ${GATE}; cat "$0"`;
      const first = meanwhile(execute(t, { script: Buffer.from(text), cwd: t.dir }));
      await lineIn(t, "path");
      // If the backend names the file after its content, or shares one file, these two starts delete or overwrite it.
      await execute(t, { script: Buffer.from(text), command: "cat" });
      await execute(t, { script: Buffer.from(": another") });
      await openGate(t);
      t.like("a script that reads itself after others have ended", await first, { stdout: text });

      const stopped = await start(t, { script: Buffer.from(`echo "$0"; ${SLEEP}`), cwd: t.dir });
      const file = (await stopped.untilText("\n")).trim();
      await t.process.cancel({ id: stopped.id });
      await removed(t, file);
    },
  },
  {
    name: "start/shell-text-keeps-path",
    rules: ["3.14"],
    needs: ["protocol"],
    revision: 2,
    async run(t) {
      await t.run(`${TOOL}; echo 'PATH=/usr/bin:/bin:/from-profile' > .profile`);
      const args = ["-lc", 'tool "$0"; echo "$PATH"'];
      const env = { HOME: t.dir, PATH: `${t.dir}/bin:/bin` };
      const stdout = `tool /bin/sh\n${env.PATH}:/usr/bin:/from-profile\n`;
      for (const { name, run } of waysToStart(t)) {
        t.like(name, await run({ command: "/bin/sh", args, env, shellText: true }), { stdout, record: { args } });
      }
      const plain = await execute(t, { command: "/bin/sh", args: ["-lc", 'echo "$PATH"'], env });
      t.like("the same shell without shell_text", plain, { stdout: "/usr/bin:/bin:/from-profile\n" });
    },
  },
  {
    name: "start/long-shell-text",
    rules: ["3.14", "3.15"],
    needs: ["protocol"],
    revision: 2,
    async run(t) {
      const umask = await t.run("umask");
      const args = ["-c", lengthened(t, 'echo "$0"; cat; exit 4')];
      const request = { command: "/bin/sh", args, shellText: true, stdin: Buffer.from("input"), id: t.id() };
      t.like("the answer", await t.process.exec(request), { stdout: "/bin/sh\ninput", record: { exit: code(4) } });

      await t.run("echo 'PATH=/usr/bin:/bin:/from-profile' > .profile");
      const env = { HOME: t.dir, PATH: "/asked-for:/bin" };
      const login = { command: "/bin/sh", args: ["-lc", lengthened(t, 'echo "$PATH $0 $#"')], env, shellText: true };
      const stdout = `${env.PATH}:/usr/bin:/from-profile /bin/sh 0\n`;
      for (const { name, run } of waysToStart(t))
        t.like(`a long text for a login shell, by ${name}`, await run(login), { stdout });
      // This is the first case in which the backend stores a text, so only here can a lasting change of its umask be
      // seen.
      if (t.info.protocolRevision >= 3) t.equal("the umask of a later program", await t.run("umask"), umask);
    },
  },
  {
    name: "start/shell-text-with-an-awkward-path",
    rules: ["3.14"],
    needs: ["protocol"],
    revision: 2,
    async run(t) {
      await t.run("echo 'PATH=/usr/bin:/bin' > .profile");
      const PATH = '/a b:/it\'s:/$(echo x):/"q":/*:/bin';
      const shell = { command: "/bin/sh", env: { HOME: t.dir, PATH }, shellText: true, cwd: t.dir };
      const text = `printf '%s\\n' "$PATH"`;
      t.like("the PATH", await execute(t, { ...shell, args: ["-lc", text] }), { stdout: `${PATH}:/usr/bin\n` });
      if (!t.has("script")) return;
      const script = await execute(t, { ...shell, args: ["-l"], script: Buffer.from(text) });
      t.like("the PATH of a script", script, { stdout: `${PATH}:/usr/bin\n` });
    },
  },
  {
    name: "start/shell-text-changes-nothing-else",
    rules: ["3.14"],
    needs: ["protocol"],
    revision: 2,
    async run(t) {
      // Some shells put a line number in their error message, which shows whether the backend has added lines to the
      // text.
      const text = '# one\necho "$? $0 $# $LINENO"; cat\nguestwire-no-such-program\nexit 4';
      const env = { HOME: t.dir, PATH: "/usr/bin:/bin" };
      for (const option of ["-c", "-lc"]) {
        const request = { command: "/bin/sh", args: [option, text], env, stdin: Buffer.from("input") };
        const { stdout, stderr } = await execute(t, request);
        const wanted = { stdout, stderr, record: { args: request.args, exit: code(4) } };
        t.like(`${option} with shell_text, against without`, await execute(t, { ...request, shellText: true }), wanted);
      }
    },
  },
];

async function removed(t: Context, file: string): Promise<void> {
  const look = (): Promise<string> => t.run('ls -l "$1" 2>/dev/null || :', file);
  await lookUntil(t, "the removal of the script's file", look, (listing) => listing === "");
}
