import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { connect as connectHttp2, constants } from "node:http2";
import { connect as connectSocket } from "node:net";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { create, toBinary } from "@bufbuild/protobuf";
import { connect } from "@guestwire/client";
import { startRelay } from "@guestwire/conformance/relay";
import { ExecRequestSchema, StreamRequestSchema } from "@guestwire/protocol";
import { check } from "@guestwire/testing/fuzz";
import { agentForTest } from "@guestwire/testing/scoped";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";

const PROCESS = "/guestwire.v1.ProcessService";

function dial(agent) {
  const socket = connectSocket(agent.socketPath).on("error", () => {});
  onTestFinished(() => void socket.destroy());
  return socket;
}

function session(agent) {
  return connectHttp2("http://agent", { createConnection: () => dial(agent), maxSessionMemory: 100 }).on(
    "error",
    () => {},
  );
}

const closed = (socket) => new Promise((resolve) => socket.resume().on("close", resolve));

async function expectServing(agent, token) {
  const vm = await connect(agent.target, { token });
  expect((await vm.exec({ command: "true" })).exit).toEqual({ kind: "exited", code: 0 });
  await vm.close();
}

describe("on HTTP/2", () => {
  const open = (on, method, type, headers) =>
    on
      .request({ ":method": "POST", ":path": `${PROCESS}/${method}`, "content-type": type, ...headers })
      .on("error", () => {});
  const answer = (stream) =>
    new Promise((resolve) => {
      const chunks = [];
      stream.on("data", (chunk) => chunks.push(chunk)).on("end", () => resolve(Buffer.concat(chunks).toString()));
    });

  test("a call without the token is answered before its body", async () => {
    const on = session(await agentForTest({ env: { GUESTWIRE_AGENT_TOKEN: "t" } }));
    expect(await answer(open(on, "Exec", "application/proto"))).toContain('"code":"unauthenticated"');
    for (const method of ["Stream", "Attach"])
      expect(await answer(open(on, method, "application/connect+proto"))).toContain('"code":"unauthenticated"');
  });

  test("an oversized message is refused by its announced size, or as it arrives", async () => {
    const on = session(await agentForTest({ args: ["--max-message-bytes", "100000"] }));
    expect(await answer(open(on, "Exec", "application/proto", { "content-length": 100_001 }))).toContain(
      "max_message_bytes is 100000",
    );
    const enveloped = open(on, "Stream", "application/connect+proto");
    enveloped.write(Buffer.of(0, 0xff, 0xff, 0xff, 0xff));
    expect(await answer(enveloped)).toContain("max_message_bytes is 100000");
    const unannounced = open(on, "Exec", "application/proto");
    unannounced.write(Buffer.alloc(1_000_000));
    expect(await answer(unannounced)).toContain('"code":"resource_exhausted"');
  });

  test("a request that stalls is ended, and its connection serves on", async () => {
    const on = session(await agentForTest({ args: ["--silence-ms", "2000"] }));
    const stalled = open(on, "Exec", "application/proto");
    stalled.write(Buffer.of(10));
    expect(await answer(stalled)).toContain("too little progress");
    expect(await answer(open(on, "Get", "application/proto").end(Buffer.of(10, 1, 120)))).toContain(
      '"code":"not_found"',
    );
  });

  test("a request is not taken for stalled while its connection is busy with others", async () => {
    const on = session(await agentForTest({ args: ["--silence-ms", "2000"] }));
    const waiting = open(on, "Get", "application/proto");
    const answered = answer(waiting);
    waiting.write(Buffer.of(10));
    for (const until = performance.now() + 2500; performance.now() < until; await setTimeout(50))
      await answer(open(on, "Get", "application/proto").end(Buffer.alloc(100_000)));
    waiting.end(Buffer.of(1, 120));
    expect(await answered).toContain('"code":"not_found"');
  });

  test("half-sent messages on any number of streams hold about one budget", async () => {
    const agent = await agentForTest({ args: ["--memory-budget-bytes", "4000000", "--silence-ms", "4000"] });
    const vm = await connect(agent.target);
    onTestFinished(() => vm.close());
    await vm.spawn({ id: "x", command: "cat", detached: true });
    const { budgetUsedBytes: before } = (await vm.stats()).agent;
    const on = session(agent);
    for (let count = 0; count < 8; count++) {
      const stream = open(on, "Attach", "application/connect+proto");
      // The first message attaches to "x" as an observer. The second announces 2 MiB, of which only 1 MiB is sent.
      stream.write(Buffer.of(0, 0, 0, 0, 5, 10, 3, 10, 1, 120));
      await once(stream, "data");
      await new Promise((resolve) =>
        stream.on("end", resolve).write(Buffer.concat([Buffer.of(0, 0, 32, 0, 0), Buffer.alloc(1 << 20)]), resolve),
      );
    }
    expect((await vm.stats()).agent.budgetUsedBytes).toBeLessThan(5_000_000);
    on.destroy();
    await expect.poll(async () => (await vm.stats()).agent.budgetUsedBytes).toBe(before);
    await expectServing(agent);
  });

  test("a request that is reset before its end does not run", async () => {
    const agent = await agentForTest();
    const on = session(agent);
    await answer(open(on, "Get", "application/proto").end());
    for (const code of [constants.NGHTTP2_CANCEL, constants.NGHTTP2_INTERNAL_ERROR]) {
      const stream = open(on, "Exec", "application/proto");
      await new Promise((resolve) =>
        stream.write(
          toBinary(ExecRequestSchema, create(ExecRequestSchema, { id: "half", command: "touch", args: ["ran"] })),
          resolve,
        ),
      );
      await answer(open(on, "Get", "application/proto").end());
      // Unlike close(), destroy() resets the stream without ending the request first.
      stream.destroy(code === constants.NGHTTP2_CANCEL ? undefined : new Error("gone"));
    }
    const dropped = open(on, "Exec", "application/proto");
    dropped.write(
      toBinary(ExecRequestSchema, create(ExecRequestSchema, { id: "half", command: "touch", args: ["ran"] })),
    );
    await answer(open(on, "Get", "application/proto").end());
    on.destroy();
    const vm = await connect(agent.target);
    await vm.exec({ command: "true" });
    await expect(vm.executions.get("half")).rejects.toMatchObject({ code: "NOT_FOUND" });
    expect(existsSync(join(agent.workspace, "ran"))).toBe(false);
    await vm.close();
  });

  test("any bytes as a request get an answer, and never an internal fault", async () => {
    const agent = await agentForTest();
    const on = session(agent);
    // The methods that start programs are left out, so that random bytes can never be run as a command.
    const method = fc.constantFrom(
      "ReadOutput",
      "WriteInput",
      "Ack",
      "Resize",
      "Signal",
      "Cancel",
      "Get",
      "List",
      "Wait",
      "Release",
    );
    const field = fc.tuple(fc.integer({ min: 1, max: 9 }), fc.constantFrom(0, 2), fc.uint8Array({ maxLength: 6 }));
    const body = fc.oneof(
      fc.uint8Array(),
      fc
        .array(field)
        .map((fields) =>
          Buffer.concat(
            fields.map(([number, type, bytes]) =>
              Buffer.of((number << 3) | type, ...(type ? [bytes.length, ...bytes] : [bytes.length])),
            ),
          ),
        ),
    );
    await check(
      fc.asyncProperty(method, body, async (name, bytes) => {
        expect(await answer(open(on, name, "application/proto").end(bytes))).not.toContain("a fault in the agent");
      }),
      500,
    );
    await expectServing(agent);
  });
});

test("a connection that is silent, or stops answering pings, is closed", async () => {
  const agent = await agentForTest({ args: ["--silence-ms", "300", "--heartbeat-ms", "100"] });
  const settings = Buffer.of(0, 0, 0, 4, 0, 0, 0, 0, 0);
  const mute = dial(agent);
  mute.write(Buffer.concat([Buffer.from("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), settings]));
  const halfHeaders = dial(agent);
  halfHeaders.write("POST / HTTP/1.1\r\n");
  await Promise.all([closed(dial(agent)), closed(mute), closed(halfHeaders)]);
  expect(agent.process.exitCode).toBe(null);
});

test("over HTTP/1.1, an answer that leaves its request unread says that the connection closes", async () => {
  const agent = await agentForTest({ env: { GUESTWIRE_AGENT_TOKEN: "right" } });
  const socket = dial(agent);
  const head = (token) =>
    `POST ${PROCESS}/List HTTP/1.1\r\nhost: agent\r\nauthorization: Bearer ${token}\r\n` +
    "content-type: application/json\r\ncontent-length: 2\r\n\r\n";
  socket.write(`${head("right")}{}${head("wrong")}`);
  expect(String(await buffer(socket)).match(/HTTP\/1.1 \d+|^connection: [\w-]+/gim)).toEqual([
    "HTTP/1.1 200",
    "Connection: keep-alive",
    "HTTP/1.1 401",
    "Connection: close",
  ]);
});

test("garbage costs its sender the connection, and connections are bounded", async () => {
  const agent = await agentForTest({ args: ["--max-connections", "2"] });
  for (const garbage of ["PRI\0\0\0 this is not the rest of the preface", "\x16\x03\x01 not HTTP\r\n\r\n", "P"])
    await closed(dial(agent).end(garbage));
  await expectServing(agent);
  const held = [await connect(agent.target), await connect(agent.target)];
  const third = dial(agent);
  third.write("GET / HTTP/1.1\r\nhost: agent\r\n\r\n");
  expect(await buffer(third).then(String, () => "")).toBe("");
  await held.pop().close();
  await expectServing(agent);
  await held.pop().close();
});

test("a slow connection is not taken for a silent one while its pings wait behind output", async () => {
  const agent = await agentForTest({ args: ["--silence-ms", "3000", "--heartbeat-ms", "1000"] });
  const relay = await startRelay(agent.target);
  onTestFinished(() => relay.close());
  const vm = await connect(relay.target, { reconnectMs: 0 });
  onTestFinished(() => vm.close());
  relay.delay(100, "down");
  const child = await vm.spawn({ command: "head", args: ["-c", "5000000", "/dev/zero"] });
  expect((await buffer(child.stdout)).length).toBe(5_000_000);
});

test("a connection that is cut while several calls have output waiting for it leaves the agent serving", async () => {
  const agent = await agentForTest();
  // Cap the agent's memory. If this test fails, the agent loops in Node's C++ code and allocates without end.
  execFileSync("prlimit", ["--pid", `${agent.pid}`, `--data=${2 ** 30}`]);
  const start = (line) => {
    const execution = { case: "start", value: { command: "sh", args: ["-c", line] } };
    const body = toBinary(StreamRequestSchema, create(StreamRequestSchema, { execution }));
    return Buffer.concat([Buffer.of(0, 0, 0, 0, body.length), body]);
  };
  const headers = { ":method": "POST", ":path": `${PROCESS}/Stream`, "content-type": "application/connect+proto" };
  for (let round = 0; round < 5; round++) {
    const relay = await startRelay(agent.target);
    const socket = connectSocket(relay.target.slice("unix:".length)).on("error", () => {});
    const on = connectHttp2("http://agent", {
      createConnection: () => socket,
      settings: { initialWindowSize: 2 ** 30 },
    });
    await once(
      on.on("error", () => {}),
      "connect",
    );
    on.setLocalWindowSize(2 ** 30);
    const cut = relay.at({ direction: "down", bytes: 2_000_000 }, "cut");
    for (const line of Array(8).fill("yes"))
      on.request(headers)
        .on("error", () => {})
        .end(start(line))
        .resume();
    await cut;
    await expect.poll(() => relay.openConnections).toBe(0);
    await relay.close();
    await expectServing(agent);
  }
});

test("a large result in JSON fits in a small heap", async () => {
  const agent = await agentForTest({ env: { NODE_OPTIONS: "--max-old-space-size=128" } });
  const stdin = randomBytes(16 << 20).toString("base64");
  const call = session(agent)
    .request({ ":method": "POST", ":path": `${PROCESS}/Exec`, "content-type": "application/json" })
    .end(JSON.stringify({ id: "large", command: "cat", stdin, maxOutputBytes: 16 << 20 }));
  expect(JSON.parse(String(await buffer(call))).stdout === stdin).toBe(true);
});
