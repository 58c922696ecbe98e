// Checks a client's `waitForOutput` and `waitForPort` on a running program, and the errors that they give.
import { InfoResponseSchema } from "@guestwire/protocol";
import { GATE, meanwhile, needProgram, openGate, SLEEP } from "../../cases/support/programs.ts";
import { SERVE, SERVER, unusedPort } from "../../cases/support/server.ts";
import type { ClientCase } from "../context.ts";
import type { ClientError } from "../driver.ts";
import { forwardEdited } from "../forging.ts";

const handle = "child";

export const readyCases: ClientCase[] = [
  {
    name: "client/ready/output",
    rules: ["27.1", "27.2", "27.5", "27.6", "27.7"],
    needs: ["ready"],
    async run(t) {
      const client = await t.client();
      const job = t.job(`echo 'on port 81 (a.b)'; ${GATE}; echo 'no such module' >&2; exit 3`);
      await client.call("spawn", { handle, ...job });
      const line = "on port 81 (a.b)";
      t.equal("a text", await client.invoke("child.waitForOutput", ["1 (a.b"]), line);
      t.equal("a pattern", await client.invoke("child.waitForOutput", [{ pattern: "^on port \\d+" }]), line);
      const twoLines = client.invoke("child.waitForOutput", ["two\nlines"]);
      await t.rejects("a text of two lines", twoLines, "INVALID_ARGUMENT");

      const brief = client.invoke("child.waitForOutput", ["p.rt"], { timeoutMs: 50 });
      const late = (await t.rejects("a line that does not come", brief, "TIMED_OUT")) as ClientError;
      t.match("its message", late.message, /on port 81/);
      t.like("its record", late.result?.record, { status: "running" });

      const waiting = meanwhile(client.invoke("child.waitForOutput", ["listening"]));
      await openGate(t);
      const wanted = { code: "INVALID_STATE", executionId: job.id } as const;
      const ended = (await t.rejects("a program that ends first", waiting, wanted)) as ClientError;
      t.match("its message", ended.message, /\b3\b.*no such module/s);
      t.like("its record", ended.result?.record, { exit: { code: 3 } });
      t.digest("its last output", ended.result?.stdout, `${line}\nno such module\n`);
      const next = { cursor: line.length + 1 };
      t.equal("a text from a cursor", await client.invoke("child.waitForOutput", ["o"], next), "no such module");
      const matched = await client.invoke("child.waitForOutput", [{ pattern: "^\\w" }], next);
      t.equal("a pattern from a cursor", matched, "no such module");
      t.digest(
        "stdout, which no wait has consumed",
        await client.call("drain", { handle, stream: "stdout" }),
        `${line}\n`,
      );
    },
  },
  {
    name: "client/ready/port",
    rules: ["27.5", "27.8", "27.9"],
    needs: ["ready", "tunnel"],
    async run(t) {
      await needProgram(t, "perl");
      const client = await t.client();
      const port = unusedPort();
      const server = t.sh(SERVE, String(port), SERVER);
      await client.call("spawn", { handle: "first", ...server, id: t.id() });
      await client.invoke("first.waitForPort", [port]);
      await client.call("spawn", { handle: "second", ...server, id: t.id() });
      const error = await t.rejects("a second server", client.invoke("second.waitForPort", [port]), "INVALID_STATE");
      t.match("its message", error.message, /\b98\b.*the address is in use/s);
    },
  },
  {
    name: "client/ready/over-several-calls-and-a-cut",
    rules: ["27.4"],
    needs: ["ready"],
    async run(t) {
      const proxy = await t.proxy();
      let waits = 0;
      proxy.onCall = (call) => {
        if (call.method === "Info")
          return forwardEdited(call, InfoResponseSchema, ({ limits }) =>
            Object.assign(limits ?? {}, { maxWaitMs: 100 }),
          );
        return call.method === "WaitUntilReady" && ++waits === 2 ? proxy.cut() : call.forward();
      };
      const client = await t.client({ target: proxy.target });
      await client.call("spawn", { handle, ...t.job(`printf lis; ${GATE}; echo tening; ${SLEEP}`) });
      const waiting = meanwhile(client.invoke("child.waitForOutput", ["listening"]));
      await t.until("four calls, none longer than max_wait_ms", () => waits >= 4);
      await openGate(t);
      t.equal("the line", await waiting, "listening");
    },
  },
];
