import { once } from "node:events";
import { connect as connectHttp2 } from "node:http2";
import { connect as connectSocket } from "node:net";
import { setTimeout } from "node:timers/promises";
import { toBinary, toJsonString } from "@bufbuild/protobuf";
import { connect } from "@guestwire/client";
import { FileService, ProcessService, SystemService, TunnelService, WatchService } from "@guestwire/protocol";
import { check, cuts, cutUp, messageOf } from "@guestwire/testing/fuzz";
import { agentForTest } from "@guestwire/testing/scoped";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { pathOf } from "./route.ts";

// The strings that generated requests use, by field name. They keep the requests harmless: no path leaves the
// workspace, and no program does more than copy its input.
const WORDS = {
  "*": ["", "a", "b", "a/b", "A=B", "a:0:0", "é\n", "a\0", "__proto__", "x".repeat(300)],
  id: ["", "0", "1", "1", "1", "1", "-"],
  path: ["a", "b", "a/b", "a/", ".", ""],
  socket_path: ["a", "b", "s", "s", "a/b", "a/", ".", "", "x".repeat(300)],
  command: ["cat", "cat", "cat", "true", "no-such"],
  command_bytes: [""],
  path_bytes: [""],
  args: ["-"],
  owner_key: ["", "", "k", "l"],
  user: ["", "", "", "", "nobody", "no-such", ":"],
  rlimits: ["nofile", "as", "fsize", "stack", "no-such"],
  name: ["SIGSTOP", "cont", "KILL", "no-such"],
};
const METHODS = [
  ...ProcessService.methods,
  ...ProcessService.methods,
  ...FileService.methods,
  ...WatchService.methods,
  TunnelService.method.listen,
  TunnelService.method.listen,
  TunnelService.method.closeListener,
  SystemService.method.setDefaults,
];

function encode(method, messages, json) {
  const bodies = messages.map((each) =>
    Buffer.from(json ? toJsonString(method.input, each) : toBinary(method.input, each)),
  );
  if (method.methodKind === "unary") return bodies[0];
  return Buffer.concat(bodies.flatMap((body) => [Buffer.of(0, 0, 0, body.length >> 8, body.length), body]));
}

const anyCall = fc.oneof(
  ...METHODS.map((method) => {
    const messages = fc.array(messageOf(method.input, WORDS), {
      minLength: 1,
      maxLength: method.methodKind === "bidi_streaming" ? 4 : 1,
    });
    return fc.record({ path: fc.constant(pathOf(method)), messages, json: fc.boolean() });
  }),
);

/**
 * Adds the run's number to every id in a message, so that runs share no ids. It also sets every port to 0, so that the
 * kernel picks a free one.
 */
function renamed(value, run) {
  if (value?.case === "port") return { case: "port", value: 0 };
  if (value?.$typeName === undefined && value?.case === undefined) return value;
  const isId = (key) => key === "id" || (key === "value" && value.case === "id");
  return Object.fromEntries(
    Object.entries(value).map(([key, each]) => [key, isId(key) && each ? `${each}.${run}` : renamed(each, run)]),
  );
}

test("any series of well-formed requests is answered or refused, and leaves nothing held", async () => {
  const agent = await agentForTest({
    args: ["--id-memory-ms", "1000", "--upload-idle-ms", "1000", "--watch-idle-ms", "200"],
  });
  const vm = await connect(agent.target);
  onTestFinished(() => vm.close());
  let run = 0;
  await check(
    fc.asyncProperty(fc.array(anyCall, { minLength: 4, maxLength: 12 }), fc.boolean(), async (calls, terminal) => {
      const on = connectHttp2("http://agent", { createConnection: () => connectSocket(agent.socketPath) });
      const start = { id: `1.${++run}`, command: "cat", cwd: "/", detached: true };
      await (terminal ? vm.terminal(start) : vm.spawn(start));
      let answers = "";
      for (const call of calls) {
        const method = METHODS.find((each) => pathOf(each) === call.path);
        const messages = call.messages.map((message) => renamed(message, run));
        // A generated time may be out of range, which JSON cannot encode. So a message with a time is sent in binary.
        const json = call.json && !/"seconds|"nanos/.test(fc.stringify(messages));
        const type = `application/${method.methodKind === "unary" ? "" : "connect+"}${json ? "json" : "proto"}`;
        const stream = on.request({ ":method": "POST", ":path": call.path, "content-type": type });
        stream.on("data", (chunk) => (answers += chunk)).end(encode(method, messages, json));
        // Process calls and Listen may block for a long time. So the test waits only briefly for those, and leaves them
        // open while it makes the next calls.
        const closed = new Promise((resolve) => stream.on("close", resolve));
        const mayWait = method.parent === ProcessService || method === TunnelService.method.listen;
        await (mayWait ? Promise.race([closed, setTimeout(20)]) : closed);
      }
      for (const { path, messages } of calls)
        if (path === pathOf(TunnelService.method.listen)) await closeListener(on, renamed(messages[0], run).id);
      on.destroy();
      await vm.setDefaults({ expiresAt: null, user: "", workspace: "", env: {} });
      await releaseAll(vm);
      expect(answers).not.toMatch(/"code":"(internal|unknown)"/);
    }),
  );
  // The requests may have removed permissions, and then only root could delete the test's folder.
  await vm.exec({ command: "chmod", args: ["-R", "u+rwX", agent.dir], cwd: "/" });
  await expect
    .poll(() => releaseAll(vm).then(() => vm.stats()))
    .toMatchObject({ agent: { running: 0, finished: 0, uploads: 0 } });
  // Only the used ids that the requests chose may still be charged to the budget, at 24 bytes each.
  const ids = new Set(WORDS.id).size * run;
  await expect.poll(async () => (await vm.stats()).agent.budgetUsedBytes).toBeLessThanOrEqual(24 * ids);
  expect(agent.log.filter((line) => line.includes('"level":"error"'))).toEqual([]);
});

function closeListener(on, id) {
  const path = pathOf(TunnelService.method.closeListener);
  const stream = on.request({ ":method": "POST", ":path": path, "content-type": "application/json" });
  return once(stream.resume().end(JSON.stringify({ id })), "close");
}

async function releaseAll(vm) {
  for (const { id } of await vm.executions.list()) {
    await vm.executions.cancel(id, { killGraceMs: 0 });
    await vm.executions.release(id);
  }
}

test("a connection's protocol is recognized however its first bytes are split", async () => {
  const agent = await agentForTest();
  const ping = Buffer.from("\0\0\0\x04\0\0\0\0\0\0\0\x08\x06\0\0\0\0\0guestwir", "latin1");
  const openings = fc.constantFrom(
    [Buffer.concat([Buffer.from("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), ping]), "guestwir"],
    [Buffer.from("PROPFIND / HTTP/1.1\r\nhost: agent\r\n\r\n"), "HTTP/1.1 404"],
    [Buffer.from(`POST ${pathOf(SystemService.method.info)} HTTP/1.1\r\nhost: a\r\n\r\n`), "HTTP/1.1 415"],
  );
  await check(
    fc.asyncProperty(openings, fc.nat(4), cuts, async ([bytes, wanted], early, places) => {
      const socket = connectSocket(agent.socketPath);
      for (const piece of cutUp(bytes, [early, ...places])) await setTimeout(1, socket.write(piece));
      let answer = "";
      for await (const chunk of socket) {
        answer += chunk;
        if (answer.includes(wanted)) break;
      }
      expect(answer).toContain(wanted);
    }),
    40,
  );
});
