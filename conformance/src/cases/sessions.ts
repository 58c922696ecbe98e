// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these strings are shell text.
// Checks the basics of sessions. A session carries a shell's directory, variables and functions from one command to the
// next. Each command is called a line, and is an execution of its own.
import { SignalScope, Status } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { crash, repeated, servingProcess, UNTIL_PROCESS_ENDS } from "./support/crash.ts";
import { lineIn, meanwhile, openGate } from "./support/programs.ts";
import { code } from "./support/records.ts";
import { atTheGate, open, pathIn, sessionsOf, text } from "./support/sessions.ts";

export const sessions: Case[] = [
  {
    name: "sessions/open-and-close",
    rules: ["29.1"],
    needs: ["sessions"],
    async run(t) {
      const service = sessionsOf(t);
      const { name, output, run } = await open(t, { env: { FIRST: "1" } });
      await output(`mkdir ${pathIn(t, "sub")}; cd sub`);
      const again = await service.openSession({ name, cwd: "/", env: { FIRST: "2" } });
      t.like("opening it again", again, { session: { name, cwd: `${t.dir}/sub` } });
      t.equal("its variable", await output('echo "$FIRST"'), "1\n");
      const listed = (await service.listSessions({})).sessions.filter((each) => each.name === name);
      t.like("the list", listed, [{ cwd: `${t.dir}/sub` }]);
      await t.rejects("another shell", service.openSession({ name, shell: "/other/sh" }), { code: "ALREADY_EXISTS" });

      t.like("closing it", await service.closeSession({ name }), { closed: true });
      t.like("closing it again", await service.closeSession({ name }), { closed: false });
      const late = run(`: > ${pathIn(t, "ran")}`);
      await t.rejects("a line afterwards", late, { code: "NOT_FOUND", field: "session", started: "no" });
      t.equal("the folder", await t.run("ls"), "sub\n");
    },
  },
  {
    name: "sessions/carries-over",
    rules: ["29.2"],
    needs: ["sessions"],
    async run(t) {
      const [{ output }, other] = [await open(t, { env: { DROPPED: "x" } }), await open(t)];
      await t.run("mkdir 'a b'");
      await output(`cd 'a b'; PLAIN='it'\\''s "$x"\n\\'; export SHARED=1; unset DROPPED; umask 027`);
      const seen = await output('pwd; echo "${DROPPED-unset}"; sh -c \'echo "$SHARED ${PLAIN-private}"\'; umask');
      t.equal("the state", seen, `${t.dir}/a b\nunset\n1 private\n0027\n`);
      t.equal("a value", await output('printf %s "$PLAIN"'), 'it\'s "$x"\n\\');
      t.equal("another session", await other.output('pwd; echo "${SHARED-unset}"'), `${t.dir}\nunset\n`);
    },
  },
  {
    name: "sessions/functions",
    rules: ["29.2"],
    needs: ["sessions"],
    async run(t) {
      const { output, run, shell } = await open(t);
      if (!shell.endsWith("bash")) t.unsupported("the guest has no bash");
      await t.run(`echo 'greet() { echo "hello $1"; }' > lib.sh`);
      await output(`. ${pathIn(t, "lib.sh")}`);
      await t.run("rm lib.sh");
      t.equal("the function", await output("greet you"), "hello you\n");
      await output(`greet() { cat <<END\n'hi' $1\nEND\n}`);
      t.equal("once it is defined again", await output("greet you"), "'hi' you\n");
      await output("unset -f greet");
      t.like("once it is unset", await run("greet you"), { record: { exit: code(127) } });
    },
  },
  {
    name: "sessions/own-execution",
    rules: ["29.3"],
    needs: ["sessions"],
    async run(t) {
      const { name, run } = await open(t);
      const line = `echo ran >> ${pathIn(t, "ledger")}; cat; printf 'e\\000' >&2; exit 7`;
      const start = { id: t.id(), stdin: Buffer.from("in\0put") };
      for (const what of ["a line", "its repeat"]) {
        const { record, stdout, stderr } = await run(line, start);
        t.like(what, record, { exit: code(7), session: name, cwd: t.dir });
        t.equal("what the record shows", record?.args.at(-1), line);
        t.equal("its streams", [text(stdout), text(stderr)], ["in\0put", "e\0"]);
      }
      t.equal("the ledger", await t.run("cat ledger"), "ran\n");
      await t.rejects("another line under its id", run("true", start), { code: "ALREADY_EXISTS" });
      for (const killed of ["kill -9 $$", "sh -c 'kill -9 $$'"])
        t.like(killed, await run(killed), { record: { exit: { kind: { case: "signal", value: { number: 9 } } } } });
      const words = await t.process.exec({
        id: t.id(),
        session: { name },
        command: "printf",
        args: ["[%s]", "$HOME; *", ""],
      });
      t.equal("a command with arguments", text(words.stdout), "[$HOME; *][]");
    },
  },
  {
    name: "sessions/survives-its-lines",
    rules: ["29.4"],
    needs: ["sessions"],
    async run(t) {
      const { run, output } = await open(t);
      t.like("exit", await run("A=1; exit 3; A=no"), { record: { exit: code(3) } });
      t.like("set -e", await run("set -e; B=2; false; B=no"), { record: { exit: code(1) } });
      t.like("a syntax error", await run("if then"), { record: { exit: code(2) } });
      t.like("a timeout", await run("sleep 600", { timeoutMs: 200 }), { record: { status: Status.TIMED_OUT } });
      const id = t.id();
      const interrupted = meanwhile(run(`sh -c 'echo now > "$1"; exec sleep 600' sh ${pathIn(t, "waiting")}`, { id }));
      await lineIn(t, "waiting");
      await t.process.signal({ id, signal: { case: "name", value: "SIGINT" }, scope: SignalScope.PROCESS_GROUP });
      t.like("Ctrl-C", await interrupted, { record: { exit: { kind: { case: "signal", value: { number: 2 } } } } });
      t.equal("the session", await output('false; echo "$A $B"'), "1 2\n");
    },
  },
  {
    name: "sessions/at-the-same-time",
    rules: ["29.5"],
    needs: ["sessions"],
    async run(t) {
      const { output } = await open(t);
      await output("A=0 B=0");
      const slow = meanwhile(output(`${atTheGate(t)}; A=slow`));
      await lineIn(t, "waiting");
      await output("B=quick; cd /");
      await openGate(t);
      await slow;
      t.equal("both lines' changes", await output('echo "$A $B $PWD"'), "slow quick /\n");
    },
  },
  {
    name: "sessions/one-line-alone",
    rules: ["29.6"],
    needs: ["sessions"],
    async run(t) {
      const { output, run } = await open(t);
      await output("export A=session");
      const show = 'echo "$A ${B-unset} $PWD"';
      t.equal("cwd and env", await output(show, { cwd: "/", env: { A: "line", B: "line" } }), "line line /\n");
      const background = { session: { background: true } };
      t.equal("a background line", await output('echo "$A"; A=changed; cd /', background), "session\n");
      t.equal("the session", await output(show), `session unset ${t.dir}\n`);
      await t.rejects("another user", run("true", { user: "12345" }));
      await t.rejects("a script", run("true", { script: Buffer.from("true") }), { code: "INVALID_ARGUMENT" });
    },
  },
  {
    name: "sessions/directory-is-gone",
    rules: ["29.7"],
    needs: ["sessions"],
    async run(t) {
      const { output, run } = await open(t);
      await t.run(": > precious; mkdir sub");
      await output("cd sub");
      await t.run("rmdir sub");
      // The name is new, so wherever a faulty backend runs this, it harms nothing.
      const name = t.id();
      const line = `ls . ..; mkdir ${name} && rmdir ${name} && echo made`;
      for (const which of ["the next line", "the one after it"]) {
        const seen = text((await run(line)).stdout);
        t.ok(`${which} sees no file, and can make none`, !/precious|made/.test(seen), seen);
      }
      t.like("a way out", await run(`cd ${pathIn(t)}`), { record: { exit: code(0) } });
      t.equal("the folder", await output("ls"), "precious\n");
    },
  },
  {
    name: "sessions/too-large",
    rules: ["29.7"],
    needs: ["sessions"],
    async run(t) {
      const { output, run } = await open(t);
      await output("A=kept");
      await output(`A=lost; BIG=$(head -c ${t.limits.maxSessionBytes + 1} /dev/zero | tr '\\000' x)`);
      const start = { id: t.id() };
      for (const what of ["the next line", "its repeat"])
        await t.rejects(what, run(`: > ${pathIn(t, "ran")}`, start), {
          code: "INVALID_STATE",
          field: "session",
          started: "no",
        });
      t.equal("the line after that", await output('echo "$A"; ls'), "kept\n");
    },
  },
  {
    name: "sessions/outlive",
    rules: ["29.8"],
    needs: ["sessions", "outlive"],
    exclusive: true,
    async run(t) {
      const { output, run } = await open(t);
      await output("A=before");
      const { pid } = await servingProcess(t);
      const [line, start] = [
        `set -- ${pid}; echo now > ${pathIn(t, "waiting")}; ${UNTIL_PROCESS_ENDS}; B=during`,
        { id: t.id() },
      ];
      const during = meanwhile(repeated(t, () => run(line, start)));
      await lineIn(t, "waiting");
      await crash(t);
      t.like("the line", await during, { record: { exit: code(0) } });
      t.equal("the session", await output('echo "$A $B"'), "before during\n");
    },
  },
];
