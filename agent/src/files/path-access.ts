import { constants } from "node:os";
import {
  AT_FDCWD,
  type ByteString,
  type Credentials,
  type FileCall,
  fileCall,
  makeCalls,
  SystemError,
} from "@guestwire/linux";
import { errorCodeOfErrno, type StatRequest } from "@guestwire/protocol";
import type { Defaults } from "../defaults.ts";
import { Fault, invalid, quote } from "../fault.ts";
import { MAX_PATH_BYTES } from "../field-checks.ts";
import type { Budget } from "../memory/budget.ts";
import { toByteString, toText } from "./byte-strings.ts";
import type { Progress, TracedStep } from "./progress.ts";

/** Each errno by name, negated, as a failed file call returns it. */
export const FAILED = Object.fromEntries(
  Object.entries(constants.errno).map(([name, value]) => [name, -value]),
) as Record<keyof typeof constants.errno, number>;

export type Located = Pick<StatRequest, "path" | "pathBytes" | "user">;

interface CommitOptions {
  /** An open directory and a name in it, through which the step's path is reached. */
  dir?: number;
  name?: ByteString;
  /** A call that creates the file at that path first, in the same round trip to a worker thread. */
  create?: FileCall;
  /** A call that follows the step in the same round trip. Its result is ignored. */
  after?: FileCall;
}

/**
 * A path, together with the user who acts on it and the action. It makes system calls with that user's rights, and
 * turns their failures into errors that name the action and the path. All file operations are written against this
 * class.
 */
export class PathAccess {
  constructor(
    /** The verb for error messages, as in "cannot ACTION PATH". */
    readonly action: string,
    readonly path: ByteString,
    readonly credentials: Credentials | undefined,
    /** The budget to which the work's memory is charged. */
    readonly budget: Budget,
    /** The progress record of the change that this work belongs to. Absent for work that changes nothing. */
    readonly progress?: Progress,
  ) {}

  /** The last part of the path. */
  get name(): ByteString {
    return /([^/]+)\/*$/.exec(this.path)?.[1] ?? "/";
  }

  /** The action and the path, which distinguish two different changes that are sent under one id. */
  get subject(): string {
    return subjectOf(this.action, this.path);
  }

  get parent(): PathAccess {
    return this.at(this.path.slice(0, this.path.lastIndexOf(this.name)).replace(/(?<=.)\/$/, "") || "/");
  }

  at(path: ByteString): PathAccess {
    return new PathAccess(this.action, path, this.credentials, this.budget, this.progress);
  }

  /** The same path without a progress record, for side work that must not count as the change's commit point. */
  get untraced(): PathAccess {
    return new PathAccess(this.action, this.path, this.credentials, this.budget);
  }

  below(name: ByteString): PathAccess {
    return this.at(this.path.endsWith("/") ? this.path + name : `${this.path}/${name}`);
  }

  /** Throws at the first call that fails, and otherwise returns the last one's result. */
  async must(...calls: FileCall[]): Promise<number> {
    return this.check(await this.attempt(...calls));
  }

  /** Stops at the first call that fails, and returns the result of the last one made. */
  async attempt(...calls: FileCall[]): Promise<number> {
    return (await makeCalls(calls, this.credentials, "stop")).at(-1) ?? 0;
  }

  /**
   * Like `attempt`, for the call that is the change's commit point (see progress.ts). It stores `step` and traces the
   * call, so that if this process dies, the next one can tell whether the call took effect. If there are several calls,
   * something must exist at the step's path.
   */
  async attemptCommit(step: TracedStep, calls: FileCall[], options: CommitOptions = {}): Promise<number> {
    const { dir = AT_FDCWD, name = step.path, create, after } = options;
    const [first, last] = [create ? [create] : [], after ? [after] : []];
    if (!this.progress) return this.attempt(...first, ...calls, ...last);
    const { before, words } = this.progress.beginStep(step);
    const stat = fileCall.status(dir, name, step.kind === "set-attributes", before);
    const traced = [...first, stat, fileCall.keepResult(words.stat), ...calls, fileCall.keepResult(words.call)];
    const mustBeThere = create !== undefined || calls.length > 1;
    const results = await makeCalls([...traced, ...last], this.credentials, mustBeThere ? "stop" : "go on");
    const result = results.slice(0, traced.length).at(-1) ?? 0;
    words.call[0] = result;
    return result;
  }

  /** Makes every call, and returns every result. */
  attemptAll<const Calls extends readonly FileCall[]>(calls: Calls): Promise<{ [Index in keyof Calls]: number }> {
    return makeCalls(calls, this.credentials, "go on") as never;
  }

  /** Charges `bytes` to the budget while `work` runs. Throws if the budget has no room. */
  async withMemory<T>(bytes: number, work: () => Promise<T>): Promise<T> {
    this.budget.admit(bytes, "this file call");
    this.budget.add(bytes);
    try {
      return await work();
    } finally {
      this.budget.add(-bytes);
    }
  }

  /** Opens a file, runs `work` with its descriptor, and closes it. */
  async withOpen<T>(open: FileCall, work: (fd: number) => Promise<T>): Promise<T> {
    const fd = await this.must(open);
    try {
      return await work(fd);
    } finally {
      await this.close(fd);
    }
  }

  async close(...descriptors: number[]): Promise<void> {
    await makeCalls(descriptors.map(fileCall.close), undefined, "go on");
  }

  check(result: number): number {
    if (result < 0) throw this.fault(result);
    return result;
  }

  fault(result: number, reason?: string): Fault {
    return systemFault(this.action, toText(this.path), result, reason);
  }
}

export function systemFault(action: string, path: string, result: number, reason?: string): Fault {
  const error = new SystemError(result, action);
  const message = `cannot ${action} ${quote(path)}: ${reason ?? error.reason} (${error.code})`;
  return new Fault(errorCodeOfErrno(error.code), message, { errno: error.code, path });
}

export function subjectOf(action: string, path: ByteString): string {
  return `${action} ${path}`;
}

/** Validates a path that a request gives either as text or as bytes, and returns it as a ByteString. */
export function nameOf(field: string, text: string, bytes: Uint8Array = new Uint8Array()): ByteString {
  if (text !== "" && bytes.length > 0) throw invalid(`${field}_bytes`, `excludes ${field}: give one of them`);
  const name =
    text === "" ? Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString("latin1") : toByteString(text);
  if (name === "") throw invalid(field, 'is empty: give a path, or "." for the workspace');
  if (name.includes("\0")) throw invalid(field, "holds a NUL byte");
  if (name.length > MAX_PATH_BYTES) throw invalid(field, `has ${name.length} bytes: give at most ${MAX_PATH_BYTES}`);
  return name;
}

export function pathOf({ path, pathBytes }: Located, defaults: Defaults): ByteString {
  return absolute(nameOf("path", path, pathBytes), defaults);
}

export function absolute(path: ByteString, { workspace }: Defaults): ByteString {
  if (path.startsWith("/")) return path;
  return `${toByteString(workspace).replace(/\/$/, "")}/${path}`;
}
