// The context of a client case: a backend case's context, plus drivers and a call proxy.
import { createHash, randomUUID } from "node:crypto";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Bytes } from "../backend/backend.ts";
import type { Case, Context } from "../case.ts";
import { startRelay } from "../relay/index.ts";
import { show } from "../run/assertions.ts";
import { Driver } from "./driver.ts";
import type { ConnectFields, Digest } from "./operations.ts";
import { type CallProxy, type FrameSettings, startCallProxy } from "./proxy/index.ts";

const HEAD_BYTES = 4096;

/**
 * The members inherited from Context bypass the client, so a case can use them to check what really happened in the
 * guest.
 */
export interface ClientContext extends Context {
  /** Starts a driver that has not connected. */
  driver(): Driver;
  /** Starts a driver and connects it, by default to the backend itself. */
  client(fields?: Partial<ConnectFields>): Promise<Driver>;
  /**
   * Starts a proxy that can intercept single calls. It accepts frames if the backend does, unless the case sets
   * `http2`.
   */
  proxy(settings?: FrameSettings): Promise<CallProxy>;
  /** `sh(script)` with a new id. */
  job(script: string): { command: string; args?: string[]; cwd?: string; id: string };
  /** Writes `data` to a temporary file on the runner's machine, and returns the path. */
  hostFile(data: Bytes): Promise<string>;
  /** Checks that the digest which a driver reported is that of the bytes `wanted`. */
  digest(what: string, actual: Digest | undefined, wanted: Bytes): void;
  /** Reads a handle's stdout until it holds `text`, and returns what this call has read. */
  readUntil(client: Driver, handle: string, text: string): Promise<string>;
  /** Waits until a file in `dir` holds a whole line, and returns its text without the last newline. */
  written(name: string): Promise<string>;
}

export interface ClientCase extends Case<ClientContext> {
  /** Holds the client to HTTP/2. If the backend offers frames, a proxy hides them. */
  http2?: boolean;
}

export function base64(data: Bytes): string {
  return Buffer.from(data).toString("base64");
}

/** Turns a client case into a case that the runner can run. `command` is the shell command that starts a driver. */
export function withDriver(subject: ClientCase, command: string): Case {
  const run = async (t: Context): Promise<void> => {
    const frames = t.has("wire.frames") && !subject.http2;
    const mustHideFrames = t.has("wire.frames") && !frames;
    const target = mustHideFrames ? (await proxyFor(t, undefined)).target : t.target;
    return subject.run(extend(t, command, { target, frames }));
  };
  return { ...subject, timeoutMs: subject.timeoutMs ?? 60_000, run };
}

async function proxyFor(t: Context, frames: FrameSettings | undefined): Promise<CallProxy> {
  if (t.wire.http !== "2") t.unsupported("needs a backend that speaks HTTP/2");
  const proxy = await startCallProxy(t.target, frames);
  t.defer(async () => {
    await proxy.close();
    // A client that breaks a rule of frames loses its connection, but may reconnect and pass. So fail the case here.
    for (const { violation } of proxy.framed) if (violation) throw violation;
  });
  return proxy;
}

/**
 * Adds the client members to a context. `target` is what the client dials unless the case gives it a proxy or a relay.
 */
function extend(t: Context, command: string, { target, frames }: { target: string; frames: boolean }): ClientContext {
  const extras: Omit<ClientContext, keyof Context> & Pick<Context, "relay"> = {
    async relay() {
      const relay = await startRelay(target);
      t.defer(() => relay.close());
      return relay;
    },
    driver: () => new Driver(command, t.signal, t.journal),
    async client(fields) {
      const driver = extras.driver();
      await driver.call("connect", { target, token: t.token, ...fields });
      return driver;
    },
    proxy: (settings = {}) => proxyFor(t, frames ? settings : undefined),
    job: (script) => ({ ...t.sh(script), id: t.id() }),
    async hostFile(data) {
      const dir = await mkdtemp(join(tmpdir(), "guestwire-driver-"));
      t.defer(() => rm(dir, { recursive: true, force: true }));
      const path = join(dir, randomUUID());
      await writeFile(path, data);
      return path;
    },
    digest(what, actual, wanted) {
      if (!actual) return t.fail(what, show(Buffer.from(wanted)), "nothing");
      const bytes = Buffer.from(wanted);
      t.bytes(what, Buffer.from(actual.head ?? "", "base64"), bytes.subarray(0, HEAD_BYTES));
      t.equal(`the size of ${what}`, actual.size, bytes.length);
      t.equal(`the SHA-256 of ${what}`, actual.sha256, createHash("sha256").update(bytes).digest("hex"));
    },
    async readUntil(client, handle, text) {
      let seen = Buffer.alloc(0);
      while (!seen.includes(text)) {
        const { data } = await client.call("read", { handle, stream: "stdout" });
        if (!data) t.fail("stdout", `it to hold ${show(text)}`, `its end after ${show(seen)}`);
        seen = Buffer.concat([seen, Buffer.from(data, "base64")]);
      }
      return String(seen);
    },
    async written(name) {
      const line = async () => /^(.*)\n$/s.exec(await t.run('cat "$1" 2>/dev/null; :', name));
      return (await t.until(`a line in the file ${name}`, line))[1] as string;
    },
  };
  // Inherit from `t` instead of spreading it, because a spread would call every getter.
  return Object.assign(Object.create(t), extras);
}
