// The operations that reach any method of the client by its name.
import type { VM } from "../src/index.ts";
import { Digest, describeRecord, describeResult } from "./describe.ts";

export interface NamedCall {
  on: string;
  method: string;
  args?: unknown[];
  options?: Record<string, unknown>;
  keep?: string;
}

/** Thrown for a method that the client does not have. */
export class NoSuchMethod extends Error {}

const iterators = new WeakMap<object, AsyncIterator<unknown>>();

export async function callByName(vm: VM, handles: Map<string, object>, call: NamedCall): Promise<object> {
  const { on, method, args = [], options, keep } = call;
  const roots: Record<string, object> = { vm, files: vm.files, executions: vm.executions };
  const subject = roots[on] ?? handles.get(on);
  if (!subject) throw new Error(`no handle is called ${on}`);
  const member = Reflect.get(subject, method);
  if (member === undefined) throw new NoSuchMethod();
  const given = [...args.map(fromLine), ...(options ? [options] : [])];
  const value = await (typeof member === "function" ? member.apply(subject, given) : member);
  if (keep === undefined) return { value: await toLine(value) };
  handles.set(keep, value);
  return {};
}

export async function nextOf(source: AsyncIterable<unknown>): Promise<object> {
  const iterator = iterators.get(source) ?? source[Symbol.asyncIterator]();
  iterators.set(source, iterator);
  const { done, value } = await iterator.next();
  return done ? { done } : { value: await toLine(value) };
}

function fromLine(value: unknown): unknown {
  const { base64, pattern } = (value ?? {}) as { base64?: string; pattern?: string };
  if (base64 !== undefined) return Buffer.from(base64, "base64");
  return pattern === undefined ? value : new RegExp(pattern);
}

async function toLine(value: unknown): Promise<unknown> {
  if (typeof value !== "object" || value === null) return value ?? null;
  if (value instanceof Uint8Array) return new Digest().add(value);
  if (value instanceof Date) return value.toISOString();
  if ("record" in value && "stdout" in value) return describeResult(value as never);
  if ("status" in value && "instanceId" in value) return describeRecord(value as never);
  if (Array.isArray(value) || Symbol.asyncIterator in value) {
    const items: unknown[] = [];
    for await (const item of value as AsyncIterable<unknown>) items.push(await toLine(item));
    return items;
  }
  const fields = Object.entries(value).map(async ([name, field]) => [name, await toLine(field)]);
  return Object.fromEntries(await Promise.all(fields));
}
