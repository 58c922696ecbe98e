import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { FrameType } from "@guestwire/protocol";
import { check, cuts, cutUp } from "@guestwire/testing/fuzz";
import { folderForTest } from "@guestwire/testing/scoped";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { FrameConnection, FrameError, lendReads } from "./index.ts";
import { FrameReader } from "./reader.ts";

const EMPTY = Buffer.alloc(0);

function frame(type, call, payload = EMPTY) {
  const header = Buffer.alloc(9);
  header.writeUIntBE(payload.length, 0, 3);
  header[3] = type;
  header.writeUInt32BE(call, 5);
  return Buffer.concat([header, payload]);
}

async function socketPair() {
  const path = join(folderForTest(), "socket");
  const server = createServer();
  await once(server.listen(path), "listening");
  const caller = connect(path).on("error", () => {});
  const [accepted] = await once(server, "connection");
  server.close();
  const backend = lendReads(accepted);
  onTestFinished(() => void caller.destroy());
  return { caller, backend };
}

/** A backend that echoes each request. It returns flow-control credit only once it owes at least `step` bytes. */
function echo(socket, credit, step) {
  const frames = new FrameConnection(socket, {
    onOpen: (number) => {
      const queue = [];
      const outgoing = (item) => {
        queue.push(item);
        call.wake();
      };
      let owed = 0;
      const handler = {
        data: (bytes) => outgoing({ data: [Buffer.from(bytes)] }),
        end: () => outgoing({ end: Buffer.from("done") }),
        lost: () => {},
        next: () => queue.shift(),
        sent: (bytes) => {
          owed += bytes;
          if (owed < step) return;
          call.grant(owed);
          owed = 0;
        },
        endSent: () => frames.remove(call),
      };
      const call = frames.add(number, handler, { send: credit, receive: credit });
    },
  });
  return frames;
}

function ask(frames, pieces, credit, { reads = true } = {}) {
  const queue = [...pieces.map((piece) => ({ data: [piece, EMPTY] })), { end: EMPTY }];
  const received = [];
  return new Promise((resolve) => {
    const handler = {
      data: (bytes) => {
        received.push(Buffer.from(bytes));
        if (reads) call.grant(bytes.length);
      },
      end: (payload) => {
        frames.remove(call);
        resolve({ bytes: Buffer.concat(received), end: String(payload) });
      },
      lost: (failure) => resolve({ failure }),
      next: () => queue.shift(),
    };
    const call = frames.open(EMPTY, handler, { send: credit, receive: credit });
  });
}

test("frames are found wherever the reads end, in buffers that are used again", () => {
  const sent = fc.array(fc.tuple(fc.nat(12), fc.nat(2 ** 32 - 1), fc.uint8Array({ maxLength: 40 })));
  check(
    fc.property(sent, cuts, (frames, places) => {
      const seen = [];
      const data = [];
      const reader = new FrameReader(
        {
          data: (call, bytes) => data.push(...[...bytes].map((byte) => [call, byte])),
          frame: (type, call, payload) => seen.push([type, call, new Uint8Array(payload)]),
        },
        40,
      );
      for (const chunk of cutUp(Buffer.concat(frames.map((each) => frame(...each))), places)) {
        const lent = Buffer.from(chunk);
        reader.push(lent);
        lent.fill(255);
      }
      expect(seen).toEqual(frames.filter(([type]) => type > 0 && type <= FrameType.PONG && type !== FrameType.DATA));
      const sentData = frames.filter(([type]) => type === FrameType.DATA);
      expect(data).toEqual(sentData.flatMap(([, call, bytes]) => [...bytes].map((byte) => [call, byte])));
    }),
    1000,
  );
});

test("calls that share a connection get all their bytes through, whatever their sizes and credit", async () => {
  const sizes = fc.array(fc.array(fc.oneof(fc.nat(20), fc.nat(20_000), fc.nat(600_000)), { maxLength: 4 }), {
    maxLength: 6,
  });
  await check(
    fc.asyncProperty(sizes, fc.constantFrom(3000, 16_375, 300_000, 2 ** 30), async (calls, credit) => {
      const { caller, backend } = await socketPair();
      echo(backend, credit, Math.floor(credit / 2));
      const frames = new FrameConnection(caller);
      const requests = calls.map((each, call) => each.map((size, index) => Buffer.alloc(size, `${call}:${index},`)));
      const answers = await Promise.all(requests.map((pieces) => ask(frames, pieces, credit)));
      frames.destroy();
      for (const [index, { bytes, end }] of answers.entries())
        expect([bytes.equals(Buffer.concat(requests[index])), end]).toEqual([true, "done"]);
    }),
    40,
  );
});

test("a call with no credit holds up neither another call nor a ping, and is told when the connection ends", async () => {
  const { caller, backend } = await socketPair();
  const served = echo(backend, 1000, 1);
  const frames = new FrameConnection(caller);
  const stalled = ask(frames, [Buffer.alloc(100_000)], 1000, { reads: false });
  expect((await ask(frames, [Buffer.alloc(100_000)], 1000)).bytes).toHaveLength(100_000);
  expect(await new Promise((resolve) => served.ping(resolve))).toBe(null);
  const unanswered = new Promise((resolve) => frames.ping(resolve));
  served.destroy();
  expect((await stalled).failure).toBeInstanceOf(Error);
  expect(await unanswered).toBeInstanceOf(Error);
});

test.each([
  ["more than its credit", [frame(FrameType.OPEN, 1), frame(FrameType.DATA, 1, Buffer.alloc(11))]],
  ["a number twice", [frame(FrameType.OPEN, 2), frame(FrameType.OPEN, 2)]],
  ["a long OPEN", [frame(FrameType.OPEN, 1, Buffer.alloc(16 * 1024 + 1))]],
  ["a long DATA frame", [frame(FrameType.DATA, 1, Buffer.alloc(256 * 1024 + 1))]],
  ["a short CREDIT frame", [frame(FrameType.OPEN, 1), frame(FrameType.CREDIT, 1, Buffer.alloc(3))]],
])("a caller that sends %s loses its connection", async (_, frames) => {
  const { caller, backend } = await socketPair();
  const served = echo(backend, 10, 100);
  caller.write(Buffer.concat(frames));
  await once(backend, "close");
  expect(served.failure).toBeInstanceOf(FrameError);
});

test("a caller that goes on opening calls and reads none of their resets loses its connection", async () => {
  const { caller, backend } = await socketPair();
  const served = new FrameConnection(backend, { onOpen: (number) => served.refuse(number) });
  caller.write(Buffer.concat(Array.from({ length: 200_000 }, (_, index) => frame(FrameType.OPEN, index + 1))));
  await once(backend, "close");
  expect(served.failure.message).toContain("does not read");
});
