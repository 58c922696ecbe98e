// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these strings are shell text.
// Checks what a session carries from one line to the next, with awkward values and lines. session-life.ts covers
// opening and closing.
import { AfterExit } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { KiB, lineIn, meanwhile, openGate, SLEEP } from "./support/programs.ts";
import { start } from "./support/reader.ts";
import { code } from "./support/records.ts";
import { atTheGate, inEachShell, open, pathIn, sessionCase, sessionsOf, text } from "./support/sessions.ts";
import { streamedWays } from "./support/ways.ts";

export const sessionState: Case[] = [
  sessionCase("values-of-any-bytes", ["29.2"], (t) =>
    inEachShell(t, async ({ run, output }) => {
      const value = String.raw`\377\001\t \140x\140 \044(x) \047\042\\\nB=forged\n\n.`;
      await output(`export A="$(printf '${value}')"; A=\${A%.}; EMPTY=; LONG=$(printf %0${8 * KiB}d 0)`);
      const { stdout } = await run('printf "%s|" "$A" "${B-unset}" "${EMPTY-unset}" "${#LONG}"');
      const wanted = `\xff\x01\t \`x\` $(x) '"\\\nB=forged\n\n|unset||${8 * KiB}|`;
      t.bytes("the values", stdout, Buffer.from(wanted, "latin1"));
    }),
  ),
  sessionCase("exported-or-not", ["29.2"], (t) =>
    inEachShell(
      t,
      async ({ output }) => {
        const show = 'echo "${A-unset} ${B-unset} ${C-unset}"';
        const both = `${show}; sh -c '${show}'`;
        await output("B=b; export C=c");
        t.equal("in the shell, and in its child", await output(both), "a b c\na unset c\n");
        await output("unset A; A=private; export B; unset C");
        t.equal("once each has changed", await output(both), "private b unset\nunset b unset\n");
      },
      { A: "a" },
    ),
  ),
  sessionCase("a-directory-of-any-name", ["29.2"], async (t) => {
    const folder = String.raw`"$(printf '%s/it\047s \044x\n\377' ${pathIn(t)})"`;
    await t.run(`mkdir ${folder}; echo here > ${folder}/file`);
    await inEachShell(t, async ({ name, output }) => {
      await output(`cd ${folder}`);
      t.equal("a file in it", await output("cat file"), "here\n");
      const listed = (await sessionsOf(t).listSessions({})).sessions.filter((each) => each.name === name);
      t.like("the list", listed, [{ cwd: `${t.dir}/it's $x\n\ufffd` }]);
    });
  }),
  sessionCase("a-changed-path", ["29.2", "29.3"], async (t) => {
    await t.run(`mkdir bin; printf '#!/bin/sh\\necho "mine $1"\\n' > bin/own-tool; chmod 755 bin/own-tool`);
    const { name, output } = await open(t);
    // The backend's own code around a line cannot count on PATH, nor on IFS.
    await output(`PATH=${pathIn(t, "bin")}; IFS=e`);
    t.equal("a line", await output("A=kept; own-tool one"), "mine one\n");
    const words = await t.process.exec({ id: t.id(), session: { name }, command: "own-tool", args: ["it's"] });
    t.like("a command with arguments", words, { stdout: "mine it's\n" });
    t.equal("the session", await output('echo "$A $PATH"'), `kept ${t.dir}/bin\n`);
  }),
  sessionCase("lines-of-any-form", ["29.2", "29.3"], (t) =>
    inEachShell(t, async ({ output }) => {
      const lines = {
        "A=1 # a comment": "",
        "B=2; cat <<END\ntext\nEND": "text\n",
        "C=3; : &": "",
        "D=4; printf 'no newline'": "no newline",
        "E=5; exec > /dev/null 2>&1 3>&- 4>&- 9>&-; echo hidden": "",
        "F=6; echo '}' \")\";": "} )\n",
      };
      for (const [line, wanted] of Object.entries(lines)) t.equal(`the output of ${line}`, await output(line), wanted);
      t.equal("the session", await output('echo "$A$B$C$D$E$F"'), "123456\n");
    }),
  ),
  sessionCase("after-a-failure", ["29.2", "29.4"], (t) =>
    inEachShell(t, async ({ run, output }) => {
      const lines = { "A=1; false": 1, "B=2; sh -c 'exit 9'": 9, "cd /; umask 077; exit": 0, "set -e; C=3": 0 };
      for (const [line, exit] of Object.entries(lines)) t.like(line, await run(line), { record: { exit: code(exit) } });
      const trapped = await run("trap 'echo trapped' EXIT; exit 5");
      t.like("a trap of the line's own", trapped, { stdout: "trapped\n", record: { exit: code(5) } });
      t.like("a line that its shell does not outlive", await run("exec echo gone"), { stdout: "gone\n" });
      t.match("the session", await output('false; echo "$A$B$C $PWD $(umask)"'), /^123 \/ 0*77\n$/);
    }),
  ),
  sessionCase("every-way-to-start", ["29.2", "29.3"], async (t) => {
    const { name, output } = await open(t);
    let count = 0;
    for (const way of streamedWays(t)) {
      const line = 'N=$((${N-0} + 1)); echo "$N"; echo err >&2';
      const outcome = await way.run({ session: { name, line: Buffer.from(line) } });
      const record = { session: name, exit: code(0) };
      t.like(`a line by ${way.name}`, outcome, { stdout: `${++count}\n`, stderr: "err\n", record });
    }
    t.equal("a line by Exec", await output('echo "$N"'), `${count}\n`);
  }),
  sessionCase(
    "on-a-terminal",
    ["29.2", "29.3"],
    async (t) => {
      const { name, output } = await open(t);
      await output("A=before");
      const line = Buffer.from('[ -t 0 ] && echo "$A"; A=after');
      const reader = await start(t, { session: { name, line }, terminal: {} });
      await reader.finish();
      t.bytes("the terminal's output", reader.stdout, "before\r\n");
      t.equal("the session", await output('echo "$A"'), "after\n");
    },
    ["terminal"],
  ),
  sessionCase("from-the-exit-on", ["29.2"], async (t) => {
    const { name, output } = await open(t);
    const line = Buffer.from(`${SLEEP} & A=changed`);
    const reader = await start(t, { session: { name, line }, afterExit: AfterExit.FOLLOW });
    await reader.until("the exit, while a child holds the output open", () => reader.exit);
    t.equal("the next line", await output('echo "$A"; A=later'), "changed\n");
    await t.process.cancel({ id: reader.id });
    t.equal("the session once the first line is final", await output('echo "$A"'), "later\n");
  }),
  sessionCase("each-line-starts-clean", ["29.3", "3.5", "3.7"], async (t) => {
    const { run, output } = await open(t);
    await output("trap '' USR1");
    for (const id of [t.id(), t.id()]) {
      const variable = await output(`sh -c 'echo "$GUESTWIRE_EXECUTION"'`, { id });
      t.equal("GUESTWIRE_EXECUTION", variable, `${t.info.instanceId}/${id}\n`);
    }
    const descriptors = await output("sh -c 'ls /proc/$$/fd; :'");
    t.equal("the descriptors of a program in a line", descriptors, "0\n1\n2\n");
    const { stdout } = await run('read -r first; echo "[$first]"; cat', { stdin: Buffer.from("one\necho two\n") });
    t.equal("input, which is no shell text", text(stdout), "[one]\necho two\n");
  }),
  sessionCase("a-repeat-changes-nothing", ["29.3", "4.2", "4.3"], async (t) => {
    const [{ output }, other] = [await open(t), await open(t)];
    const [line, first] = ["A=first", { id: t.id() }];
    await output(line, first);
    await output("A=second");
    await output(line, first);
    t.equal("the session", await output('echo "$A"'), "second\n");
    await t.rejects("its id in another session", other.run(line, first), "ALREADY_EXISTS");
  }),
  sessionCase("a-late-line-undoes-nothing", ["29.5"], async (t) => {
    const { output } = await open(t, { env: { GONE: "1", MINE: "1" } });
    await output("SHARED=1");
    const slow = meanwhile(output(`${atTheGate(t)}; unset MINE; NEW=slow`));
    await lineIn(t, "waiting");
    await output("unset GONE; export SHARED; umask 077");
    await openGate(t);
    await slow;
    const seen = await output('echo "${GONE-unset} ${MINE-unset} $NEW $(umask)"; sh -c \'echo "$SHARED"\'');
    t.match("both lines' changes", seen, /^unset unset slow 0*77\n1\n$/);
  }),
  sessionCase("env-over-every-kind-of-variable", ["29.6"], async (t) => {
    const { output } = await open(t, { env: { OPENED: "session", DROPPED: "session" } });
    await output("PLAIN=session; unset DROPPED");
    const show = `sh -c 'echo "$OPENED \${PLAIN-private} \${DROPPED-unset}"'`;
    const env = { OPENED: "", PLAIN: "line", DROPPED: "line" };
    t.equal("the line's own", await output(`KEPT=1; ${show}`, { env, cwd: "/" }), " line line\n");
    const seen = await output(`${show}; echo "$PLAIN $KEPT $PWD"`);
    t.equal("the next line", seen, `session private unset\nsession 1 ${t.dir}\n`);
  }),
  sessionCase("login-profile", ["29.9", "29.2"], async (t) => {
    await t.run("echo 'export A=profile B=profile' > .profile");
    const show = 'echo "[${A-unset} ${B-unset}]"';
    const env = { HOME: t.dir };
    t.equal("with no_login", await (await open(t, { env })).output(show), "[unset unset]\n");
    // The guest's own /etc/profile may print.
    const { run } = await open(t, { env, noLogin: false });
    await run("B=line");
    t.match("without it", (await run(show)).stdout, /\[profile line\]\n$/);
  }),
];
