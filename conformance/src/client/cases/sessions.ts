// Checks a client's sessions: running lines, which sessions `dispose` closes, and a line whose reply is lost.
import { randomUUID } from "node:crypto";
import { createClient } from "@connectrpc/connect";
import { SessionService } from "@guestwire/protocol";
import type { ClientCase, ClientContext } from "../context.ts";
import type { Driver } from "../driver.ts";
import type { DriverResult } from "../operations.ts";

const sessionsOf = (t: ClientContext) => createClient(SessionService, t.own.transport);

/** Opens a session in the case's folder as `handle`, and returns its name. */
async function open(t: ClientContext, client: Driver, handle: string, options: object = {}): Promise<string> {
  await client.open(handle, "vm.session", [], { cwd: t.dir, login: false, ...options });
  const name = await client.invoke<string>(`${handle}.name`);
  t.defer(() => sessionsOf(t).closeSession({ name }));
  return name;
}

async function isOpen(t: ClientContext, name: string): Promise<boolean> {
  return (await sessionsOf(t).listSessions({})).sessions.some((session) => session.name === name);
}

const run = (client: Driver, line: string, options: object = {}) =>
  client.invoke<DriverResult>("s.run", [line], options);

export const sessionCases: ClientCase[] = [
  {
    name: "client/sessions/lines",
    rules: ["29.1", "29.2", "29.3", "29.4", "29.6"],
    needs: ["sessions"],
    async run(t) {
      const client = await t.client();
      const name = await open(t, client, "s", { env: { FIRST: "1" } });
      await run(client, "mkdir app && cd app && export SECOND=2");
      const result = await run(client, 'echo "$FIRST $SECOND $THIRD"; basename "$PWD" >&2; exit 7', {
        env: { THIRD: "3" },
      });
      t.digest("stdout", result.stdout, "1 2 3\n");
      t.digest("stderr", result.stderr, "app\n");
      t.like("the record", result.record, { session: name, exit: { code: 7 } });
      const late = await t.rejects(
        "a line past its deadline",
        run(client, "sleep 600", { timeoutMs: 100 }),
        "TIMED_OUT",
      );
      t.match("its message", late.message, /sleep 600/);

      await client.open("child", "s.spawn", ['echo "$SECOND"; SECOND=changed']);
      t.digest("a background line", await client.call("drain", { handle: "child", stream: "stdout" }), "2\n");
      await client.call("result", { handle: "child" });
      const byName = await client.invoke<DriverResult>("vm.execShell", ['echo "$SECOND$THIRD"'], { session: name });
      t.digest("a line by the session's name", byName.stdout, "2\n");
      const listed = await client.invoke<{ name: string }[]>("vm.sessions");
      t.like(
        "the list",
        listed.find((each) => each.name === name),
        { cwd: `${t.dir}/app` },
      );

      await client.invoke("s.close");
      await t.rejects("a line after the close", run(client, ": > ran"), "NOT_FOUND");
      await client.invoke("vm.closeSession", [name]);
    },
  },
  {
    name: "client/sessions/dispose-closes-only-the-unnamed",
    rules: ["29.1"],
    needs: ["sessions"],
    async run(t) {
      const client = await t.client();
      const unnamed = await open(t, client, "unnamed");
      const name = await open(t, client, "s", { name: `work-${randomUUID()}` });
      await run(client, "KEPT=yes");
      await client.call("dispose", {});
      t.equal("which are open", [await isOpen(t, unnamed), await isOpen(t, name)], [false, true]);
      const next = await t.client();
      await open(t, next, "s", { name });
      t.digest("what the next client finds", (await run(next, 'echo "$KEPT"')).stdout, "yes\n");
    },
  },
  {
    name: "client/sessions/a-line-whose-reply-is-lost",
    rules: ["4.2", "29.2"],
    needs: ["sessions"],
    async run(t) {
      const relay = await t.relay();
      const client = await t.client({ target: relay.target });
      await open(t, client, "s", { env: { COUNT: "0" } });
      const cut = relay.at({ direction: "down", text: "count=1" }, "cut");
      t.digest("its output", (await run(client, 'COUNT=$((COUNT + 1)); echo "count=$COUNT"')).stdout, "count=1\n");
      await t.within("the cut", cut);
      t.digest("the next line's", (await run(client, 'echo "$COUNT"')).stdout, "1\n");
    },
  },
];
