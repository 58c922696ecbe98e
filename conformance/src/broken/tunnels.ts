// Faults of TunnelService. Each dials and listens only where a case asks it to.
import { PassThrough, pipeline, Readable } from "node:stream";
import { create } from "@bufbuild/protobuf";
import {
  type DialRequest,
  DialRequestSchema,
  DialResponseSchema,
  WaitForPortResponseSchema,
} from "@guestwire/protocol";
import { type Fault, faultOf } from "./fault.ts";
import type { Methods, Replacements } from "./replacing.ts";

const EOF = create(DialRequestSchema, { eof: true });

/** A Dial that passes on whatever `change` gives for each request. */
function changingRequests(change: (request: DialRequest) => DialRequest[]): Replacements {
  async function* changed(requests: AsyncIterable<DialRequest>): AsyncIterable<DialRequest> {
    for await (const request of requests) yield* change(request);
  }
  return { dial: (requests, real) => real.dial(changed(requests)) };
}

const endsAtTheServersEof: Replacements = {
  async *dial(requests, real) {
    for await (const response of real.dial(requests)) {
      yield response;
      if (response.eof) return;
    }
  },
};

/** A Listen that first removes whatever is at its path. */
const clearsItsPath: Replacements = {
  async *listen(request, real) {
    if (request.where.case === "socketPath") await real.remove({ path: request.where.value, ignoreMissing: true });
    yield* real.listen(request);
  },
};

const dialFaults: Fault[] = [
  faultOf("ends a tunnel at the server's eof", "tunnel/server-ends-first", endsAtTheServersEof),
  faultOf("ends a tunnel when its requests end", "tunnel/closed-request-side", {
    dial(requests, real) {
      const ended = new AbortController();
      async function* watched(): AsyncIterable<DialRequest> {
        yield* requests;
        ended.abort();
      }
      return real.dial(watched(), { signal: ended.signal });
    },
  }),
  faultOf(
    "drops data that comes with eof",
    "tunnel/messages",
    changingRequests((request) => [request.eof ? EOF : request]),
  ),
  faultOf(
    "drops data after eof in silence",
    "tunnel/data-after-eof",
    changingRequests((request) => (request.port ? [request] : [])),
  ),
  faultOf("takes all that a caller sends", "tunnel/slow-server", {
    dial(requests, real) {
      const held = new PassThrough({ objectMode: true, highWaterMark: 1000 });
      pipeline(requests, held, () => {});
      return real.dial(held);
    },
  }),
  faultOf("passes a reset on as eof", "tunnel/reset-by-the-server", {
    async *dial(requests, real) {
      try {
        yield* real.dial(requests);
      } catch {
        yield create(DialResponseSchema, { eof: true });
      }
    },
  }),
  ...["tunnel/broken-call-is-no-eof", "tunnel/lost-connection"].map((caughtBy) =>
    faultOf("takes a broken call for eof, and reads on", caughtBy, {
      dial(requests, real) {
        async function* politely(): AsyncIterable<DialRequest> {
          try {
            yield* requests;
          } catch {}
          yield EOF;
        }
        const responses = new PassThrough({ objectMode: true, highWaterMark: 1000 });
        const drain = async (): Promise<void> => {
          for await (const response of real.dial(politely(), {})) responses.write(response);
        };
        drain().catch(() => {});
        return responses;
      },
    }),
  ),
  faultOf("gives up a wait for a port at once", "tunnel/wait-for-port-in-vain", {
    waitForPort: (request, real) => real.waitForPort({ ...request, waitMs: 0 }),
  }),
  faultOf("sends a byte to see whether a port listens", "tunnel/wait-for-port-leaves-nothing", {
    async waitForPort(request, real) {
      for await (const _ of real.dial(Readable.from([{ port: request.port, data: Buffer.from("\n"), eof: true }])));
      return create(WaitForPortResponseSchema, { listening: true });
    },
  }),
  faultOf(
    "cuts a socket's path at 104 bytes",
    "tunnel/unix-socket",
    changingRequests((request) => [{ ...request, socketPath: request.socketPath.slice(0, 104) }]),
  ),
  sharingOneLifetime(),
  faultOf("never tries ::1", "tunnel/loopback", {
    waitForPort: (request, real) =>
      real.waitForPort(request.port ? { address: { host: "127.0.0.1", port: request.port } } : request),
  }),
];

function sharingOneLifetime(): Fault {
  const all = new AbortController();
  async function* watched(requests: AsyncIterable<DialRequest>): AsyncIterable<DialRequest> {
    try {
      yield* requests;
    } finally {
      all.abort();
    }
  }
  return faultOf("ends every tunnel when one breaks", "tunnel/several-at-once", {
    dial: (requests, real) => real.dial(watched(requests), { signal: all.signal }),
  });
}

function neverClosingAfterAStart(): Fault {
  let started = false;
  return faultOf("leaves a listener open in a program that it starts", "reverse/not-held-by-programs", {
    spawn(request, real) {
      started = true;
      return real.spawn(request);
    },
    closeListener: (request, real) => real.closeListener(started ? { id: "another" } : request),
  });
}

const listenFaults: Fault[] = [
  neverClosingAfterAStart(),
  faultOf("answers every Dial for a connection, taken or not", "reverse/taken-by-one", {
    async *dial(requests, real) {
      try {
        yield* real.dial(requests);
      } catch {
        yield create(DialResponseSchema);
      }
    },
  }),
  {
    name: "keeps a listener for longer than it says",
    caughtBy: "reverse/ends-after-the-silence",
    info({ limits }) {
      if (limits) limits.silenceMs = 2000;
    },
  },
  faultOf("ends an accepted tunnel at the first eof", "reverse/either-side-ends-first", endsAtTheServersEof),
  faultOf("removes any file that is in a socket's way", "reverse/keeps-what-is-there", clearsItsPath),
  faultOf("takes over a program's socket", "reverse/socket-of-a-server", clearsItsPath),
  faultOf("takes another port if one is half in use", "reverse/half-of-a-port-in-use", {
    listen: (request, real) => real.listen({ ...request, where: { case: "port", value: 0 } }),
  }),
  faultOf("announces only the first 32 connections of a burst", "reverse/waits-for-room", {
    async *listen(request, real) {
      let count = 0;
      for await (const response of real.listen(request)) if (count++ <= 32) yield response;
    },
  }),
  closing("closes every listener for an unknown id", "reverse/each-its-own", async (id, listeners, real) => {
    if (!listeners.has(id)) for (const other of listeners.keys()) await real.closeListener({ id: other });
  }),
  closing(
    "removes any socket at a closed listener's path",
    "reverse/close-spares-a-newer-socket",
    async (id, listeners, real) => {
      const path = listeners.get(id);
      if (path) await real.remove({ path, ignoreMissing: true });
    },
  ),
  faultOf("closes a listener with its call", "reverse/without-a-call", {
    async *listen(request, real) {
      try {
        yield* real.listen(request);
      } finally {
        await real.closeListener({ id: request.id }, {});
      }
    },
  }),
];

/** Builds a fault in CloseListener. `listeners` maps each listener's id to its socket path, if it has one. */
function closing(
  name: string,
  caughtBy: string,
  wrong: (id: string, listeners: Map<string, string>, real: Methods) => Promise<void>,
): Fault {
  const listeners = new Map<string, string>();
  return faultOf(name, caughtBy, {
    listen(request, real) {
      listeners.set(request.id, request.where.case === "socketPath" ? request.where.value : "");
      return real.listen(request);
    },
    async closeListener(request, real) {
      await wrong(request.id, listeners, real);
      return real.closeListener(request);
    },
  });
}

export const tunnelFaults: Fault[] = [...dialFaults, ...listenFaults];
