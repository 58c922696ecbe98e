import { createReadStream, readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import {
  type AttachOptions,
  type Child,
  type ConnectOptions,
  connect,
  type KillOptions,
  type ListOptions,
  type Program,
  type Terminal,
  type TerminalOptions,
  type VM,
} from "../src/index.ts";
import { callByName, type NamedCall, nextOf } from "./by-name.ts";
import { base64, Digest, describeExit, describeRecord, describeResult } from "./describe.ts";

type Input = { data?: string; file?: string };
type Named = { handle: string };
type Reading = Named & { manualAck?: boolean };
type Stream = Named & { stream: "stdout" | "stderr" };
type Path = { path: string };
type Id = { id: string };

let vm: VM;
const handles = new Map<string, object>();
const readers = new Map<string, AsyncIterator<Uint8Array>>();

/** The driver's operations, by name. A field that has the name of a client option is passed through unchanged. */
export const OPERATIONS: Record<string, (fields: never, signal: AbortSignal) => unknown> = {
  async connect({ target, ...options }: ConnectOptions & { target: string }) {
    vm = await connect(target, options);
    return { instanceId: vm.info.instanceId };
  },
  close: () => vm.close(),
  dispose: () => vm.dispose(),

  call: (fields: NamedCall) => callByName(vm, handles, fields),
  next: ({ handle }: Named) => nextOf(handles.get(handle) as AsyncIterable<unknown>),

  exec: (fields: Input & Program, signal) => vm.exec({ ...withStdin(fields), signal }).then(describeResult),
  shell: ({ line, ...fields }: Input & { line: string }, signal) =>
    vm.execShell(line, { ...withStdin(fields), signal }).then(describeResult),
  script: ({ script, ...fields }: Input & { script: string }, signal) =>
    vm.execScript(script, { ...withStdin(fields), signal }).then(describeResult),

  spawn: ({ handle, manualAck, openStdin = false, ...options }: Reading & Program & { openStdin?: boolean }, signal) =>
    keep(handle, vm.spawn({ ...options, stdin: openStdin, ack: manualAck ? "manual" : "auto", signal })),
  attach: ({ handle, manualAck, id, ...options }: Reading & Id & AttachOptions) =>
    keep(handle, vm.attach(id, { ...options, ack: manualAck ? "manual" : "auto" })),
  terminal: ({ handle, ...options }: Named & TerminalOptions) => keep(handle, vm.terminal(options)),

  read: async (fields: Stream) => ({ data: base64((await reader(fields).next()).value ?? new Uint8Array()) }),
  async drain({ pauseMs, ...fields }: Stream & { pauseMs?: number }) {
    const digest = new Digest();
    for await (const bytes of { [Symbol.asyncIterator]: () => reader(fields) }) {
      digest.add(bytes);
      if (pauseMs) await setTimeout(pauseMs);
    }
    return digest;
  },
  async event(fields: Named) {
    for await (const { bytes, ...event } of child(fields).events()) return { ...event, data: base64(bytes) };
    return { stream: "end" };
  },
  ack: (fields: Named & { cursor: number }) => child(fields).ack(fields.cursor),
  async write({ data = "", file, ...fields }: Named & Input) {
    const target = child<Child | Terminal>(fields);
    const writer = "stdin" in target ? target.stdin.getWriter() : undefined;
    try {
      for await (const bytes of file ? createReadStream(file) : [Buffer.from(data, "base64")]) {
        await (writer ?? (target as Terminal)).write(bytes);
      }
    } finally {
      writer?.releaseLock();
    }
  },
  endInput: (fields: Named) => child(fields).stdin.close(),
  exit: (fields: Named) => child(fields).exit.then(describeExit),
  result: (fields: Named) => child(fields).result.then(describeRecord),
  kill: async (fields: Named & Pick<KillOptions, "scope"> & { signal?: string | number }) => ({
    delivered: await child(fields).kill(fields.signal, { scope: fields.scope }),
  }),
  stop: (fields: Named) => child(fields).cancel().then(describeRecord),
  detach: (fields: Named) => child(fields).detach(),
  resize: (fields: Named & { cols: number; rows: number }) => child<Terminal>(fields).resize(fields.cols, fields.rows),
  hangUp: (fields: Named) => child<Terminal>(fields).close(),

  get: ({ id }: Id) => vm.executions.get(id).then(describeRecord),
  list: async (options: ListOptions) => ({ ids: (await vm.executions.list(options)).map(({ id }) => id) }),
  wait: ({ id }: Id) => vm.executions.wait(id).then(describeRecord),
  cancel: ({ id }: Id) => vm.executions.cancel(id).then(describeRecord),
  release: ({ id }: Id) => vm.executions.release(id),

  writeFile: ({ path, data, file, ...options }: Path & Input) =>
    vm.files.write(path, contentOf({ data, file }), options),
  readFile: ({ path, ...options }: Path) => digestOf(vm.files.readStream(path, options)),
  statFile: ({ path, ...options }: Path) => vm.files.stat(path, options),
  listDirectory: async ({ path }: Path) => ({ names: (await vm.files.list(path)).map(({ name }) => name) }),
  makeDirectory: ({ path, ...options }: Path) => vm.files.makeDirectory(path, options),
  moveFile: ({ path, destination }: Path & { destination: string }) => vm.files.move(path, destination),
  removeFile: ({ path, ...options }: Path) => vm.files.remove(path, options),
  async dial({ port, ...input }: Input & { port: number }) {
    const { readable, writable } = await vm.dial(port);
    const write = async (): Promise<void> => {
      const writer = writable.getWriter();
      for await (const bytes of contentOf(input)) await writer.write(bytes);
      await writer.close();
    };
    return (await Promise.all([digestOf(readable), write()]))[0];
  },
  waitForPort: ({ port, ...options }: { port: number }) => vm.waitForPort(port, options),
  async stats() {
    const { memory, cpu, agent } = await vm.stats();
    return { memoryTotalBytes: memory.totalBytes, cpuCount: cpu.count, running: agent.running };
  },
};

async function* contentOf({ data = "", file }: Input): AsyncIterable<Uint8Array> {
  yield* file ? createReadStream(file) : [Buffer.from(data, "base64")];
}

async function digestOf(source: AsyncIterable<Uint8Array>): Promise<Digest> {
  const digest = new Digest();
  for await (const bytes of source) digest.add(bytes);
  return digest;
}

function withStdin<T extends Input>({ data, file, ...options }: T): Omit<T, keyof Input> & { stdin?: Uint8Array } {
  return { ...options, stdin: file ? readFileSync(file) : data ? Buffer.from(data, "base64") : undefined };
}

async function keep(handle: string, starting: Promise<Child | Terminal>): Promise<object> {
  const started = await starting;
  handles.set(handle, started);
  return { id: started.id, pid: started.pid };
}

function child<T extends Child | Terminal = Child>({ handle }: Named): T {
  return handles.get(handle) as T;
}

function reader({ handle, stream }: Stream): AsyncIterator<Uint8Array> {
  const key = `${stream} of ${handle}`;
  const source = child<Child | Terminal>({ handle });
  const found = readers.get(key) ?? ("stdout" in source ? source[stream] : source)[Symbol.asyncIterator]();
  readers.set(key, found);
  return found;
}
