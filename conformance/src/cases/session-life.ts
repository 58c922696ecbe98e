// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these strings are shell text.
// Checks how sessions are opened, listed and closed.
import { timestampMs } from "@bufbuild/protobuf/wkt";
import type { Session } from "@guestwire/protocol";
import type { Case, Context } from "../case.ts";
import { lineIn, meanwhile, openGate, range } from "./support/programs.ts";
import { atTheGate, open, pathIn, sessionCase, sessionsOf } from "./support/sessions.ts";
import { UNKNOWN_USER } from "./support/users.ts";

/** A backend that allows more sessions is not asked to prove it. */
const MOST_SESSIONS = 1024;
const SESSIONS_AT_ONCE = 16;

export const sessionLife: Case[] = [
  sessionCase("closed-under-a-line", ["29.9", "29.1", "29.2"], async (t) => {
    const { name, output } = await open(t, { env: { OLD: "1" } });
    await output("PLAIN=1");
    const running = meanwhile(output(`${atTheGate(t)}; LATE=1; echo "$OLD$PLAIN"`));
    await lineIn(t, "waiting");
    await sessionsOf(t).closeSession({ name });
    t.equal("the list", await listed(t, name), []);
    await open(t, { name });
    await openGate(t);
    t.equal("the line that was running", await running, "11\n");
    t.equal("a new session of that name", await output('echo "[$OLD$PLAIN$LATE]"'), "[]\n");
  }),
  sessionCase("ids-and-closing", ["29.1", "4.2", "4.4"], async (t) => {
    const { name, run, output } = await open(t);
    const [answered, refused] = [{ id: t.id() }, { id: t.id() }];
    await output("echo first", answered);
    await sessionsOf(t).closeSession({ name });
    t.equal("a repeat of a line that ran", await output("echo first", answered), "first\n");
    await t.rejects("a new line", run("echo second", refused), "NOT_FOUND");
    await open(t, { name });
    t.equal("that line, once the session is open", await output("echo second", refused), "second\n");
  }),
  sessionCase("opened-by-several", ["29.1"], async (t) => {
    const name = t.id();
    const opened = await Promise.all(range(1, 4).map((n) => open(t, { name, env: { N: String(n) } })));
    t.like("the list", await listed(t, name), [{ name }]);
    const { output, shell } = opened[0] ?? t.fail("the sessions", "four", "none");
    await output("A=kept");
    await open(t, { name, shell });
    const other = shell.endsWith("bash") ? "/bin/sh" : "/bin/bash";
    await t.rejects("another shell", sessionsOf(t).openSession({ name, shell: other }), "ALREADY_EXISTS");
    t.match("the session", await output('echo "$A $N"'), /^kept [1-4]\n$/);
  }),
  sessionCase("listed", ["29.9"], async (t) => {
    const base = t.id();
    // The older one has the later name, and is also the last to be used and to be opened again.
    const older = await open(t, { name: `${base}.z`, cwd: "" });
    const newer = await open(t, { name: `${base}.a`, shell: "/bin/sh" });
    await t.sleep(20);
    await older.output(":");
    await open(t, { name: older.name });
    const sessions = await listed(t, older.name, newer.name);
    t.like("the list", sessions, [
      { name: older.name, shell: older.shell, cwd: t.info.defaults?.workspace, user: t.info.defaults?.user },
      { name: newer.name, shell: "/bin/sh", cwd: t.dir },
    ]);
    const { createdAt, usedAt } = sessions[0] ?? {};
    if (!createdAt || !usedAt) return t.fail("the older session", "created_at and used_at", "only one or neither");
    t.between("the ms from its opening to its last line", timestampMs(usedAt) - timestampMs(createdAt), 10, Infinity);
  }),
  sessionCase("refusals", ["29.9", "29.6", "2.2"], async (t) => {
    const [service, unopened] = [sessionsOf(t), t.id()];
    const wrong = [
      ["name", { name: `${unopened}/x` }],
      ["name", { name: unopened.padEnd(129, "x") }],
      ["cwd", { name: unopened, cwd: "relative" }],
      ["env", { name: unopened, env: { "A;B": "x" } }],
    ] as const;
    for (const [field, request] of wrong) {
      t.defer(() => service.closeSession({ name: request.name }).catch(() => {}));
      await t.rejects(`a wrong ${field}`, service.openSession(request), { code: "INVALID_ARGUMENT", field });
    }
    t.equal("the list", await listed(t, unopened), []);

    const { name, run } = await open(t);
    const line = `: > ${pathIn(t, "ran")}`;
    await t.rejects("a line and a command", run(line, { command: "true" }), "INVALID_ARGUMENT");
    const shellText = { id: t.id(), session: { name }, command: "/bin/sh", args: ["-c", line], shellText: true };
    await t.rejects("shell_text", t.process.exec(shellText), "INVALID_ARGUMENT");
    await t.rejects("no line and no command", t.process.exec({ id: t.id(), session: { name } }), "INVALID_ARGUMENT");
    t.equal("the folder", await t.run("ls"), "");
  }),
  sessionCase(
    "of-a-user",
    ["29.1", "29.2", "29.6"],
    async (t) => {
      const user = UNKNOWN_USER;
      const { name, run, output } = await open(t, { user });
      await output("A=kept");
      t.equal("a line that names no user", await output('echo "$A $(id -u):$(id -g)"'), `kept ${user}\n`);
      t.equal("a line that names the same", await output("id -u", { user }), "61234\n");
      await t.rejects("a line for root", run(`: > ${pathIn(t, "ran")}`, { user: "0" }));
      await t.rejects("opening it for root", sessionsOf(t).openSession({ name, user: "0" }), "ALREADY_EXISTS");
      t.like("opening it with no user", await sessionsOf(t).openSession({ name }), { session: { user } });
      t.equal("the folder", await t.run("ls"), "");
    },
    ["user"],
  ),
  {
    ...sessionCase("max-sessions", ["29.10"], async (t) => {
      const { maxSessions } = t.limits;
      if (maxSessions > MOST_SESSIONS) t.unsupported(`max_sessions is ${maxSessions}, which is too many to open`);
      // To make room, the backend may close another caller's idle session.
      if ((await sessionsOf(t).listSessions({})).sessions.length > 0) t.unsupported("other callers have sessions open");
      const { name, output } = await open(t);
      await openMany(t, maxSessions - 1);
      await t.rejects("one too many", open(t), { code: "QUOTA_EXCEEDED", limit: "max_sessions" });
      await open(t, { name });
      t.equal("a line in the oldest", await output("echo served"), "served\n");
      await sessionsOf(t).closeSession({ name });
      await open(t);
    }),
    exclusive: true,
    slow: true,
    revision: 3,
  },
];

/** Opens and later closes the sessions in groups, since a round trip for each would take minutes on a slow link. */
async function openMany(t: Context, count: number): Promise<void> {
  const sessions = sessionsOf(t);
  for (let left = count; left > 0; left -= SESSIONS_AT_ONCE) {
    const names = Array.from({ length: Math.min(left, SESSIONS_AT_ONCE) }, () => t.id());
    t.defer(() => Promise.all(names.map((name) => sessions.closeSession({ name }))));
    await Promise.all(names.map((name) => sessions.openSession({ name, cwd: t.dir, noLogin: true })));
  }
}

async function listed(t: Context, ...names: string[]): Promise<Session[]> {
  return (await sessionsOf(t).listSessions({})).sessions.filter(({ name }) => names.includes(name));
}
