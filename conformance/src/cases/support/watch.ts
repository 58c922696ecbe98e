import { randomUUID } from "node:crypto";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { type Client, createClient } from "@connectrpc/connect";
import { type FileEvent, fileEventTypes, type WatchRequestSchema, WatchService } from "@guestwire/protocol";
import { BackendError } from "../../backend/backend.ts";
import { fromRpcError } from "../../backend/errors.ts";
import type { Case, Context } from "../../case.ts";

type Request = MessageInitShape<typeof WatchRequestSchema>;

export const OVERFLOW = ["overflow ./"];

export function watchCase(name: string, rules: string[], run: Case["run"], needs: Case["needs"] = []): Case {
  return { name: `watch/${name}`, rules, needs: ["files", "files.watch", ...needs], run };
}

/** A backend may report one write more than once, so most cases look only at the rest. */
export function withoutModified(lines: string[]): string[] {
  return lines.filter((line) => !line.startsWith("modified"));
}

export function watchesOf(t: Context, connection = t.own): Client<typeof WatchService> {
  return createClient(WatchService, connection.transport);
}

/** For a call that may make a watch. The cases that run beside this one may fill a small `max_watches` for a while. */
export function whenThereIsRoom<T extends object>(t: Context, call: () => Promise<T>): Promise<T> {
  const unlessFull = (thrown: unknown): undefined => {
    const error = fromRpcError(thrown);
    if (error instanceof BackendError && error.facts.limit === "max_watches") return undefined;
    throw thrown;
  };
  return t.until("room for another watch", () => call().catch(unlessFull), 20_000);
}

/** As "created a/b", with a last "/" for a directory. */
export function lineOf({ type, path, isDirectory }: FileEvent): string {
  return `${fileEventTypes.name(type)} ${path}${isDirectory ? "/" : ""}`;
}

/** One caller's loop of Watch calls. */
export class Watcher {
  cursor = "";

  private constructor(
    private readonly t: Context,
    readonly request: Request,
  ) {}

  /** By default on the case's folder. The watch is ended with the case. */
  static async start(t: Context, fields: Request = {}): Promise<Watcher> {
    const watcher = new Watcher(t, { path: t.dir, id: randomUUID(), ...fields });
    const { id } = watcher.request;
    t.defer(async () => {
      if (id) await watchesOf(t).unwatch({ id });
      if (watcher.cursor) await watchesOf(t).unwatch({ cursor: watcher.cursor });
    });
    t.equal("the first answer's events", await watcher.next(), []);
    return watcher;
  }

  /** The lines of one answer. */
  async next(waitMs = 1000): Promise<string[]> {
    const request = { ...this.request, cursor: this.cursor, waitMs };
    const { events, cursor } = await whenThereIsRoom(this.t, () => watchesOf(this.t).watch(request));
    this.cursor = cursor;
    return events.map(lineOf);
  }

  /** Reads until each of `wanted` has come, and returns all that was read. */
  async until(...wanted: string[]): Promise<string[]> {
    const seen: string[] = [];
    const deadline = performance.now() + this.t.patience(10_000);
    while (!wanted.every((line) => seen.includes(line))) {
      if (performance.now() > deadline) this.t.fail("the events", `these among them: ${wanted}`, String(seen));
      seen.push(...(await this.next()));
    }
    return seen;
  }

  /** Runs a script, and returns all its events. A folder that is made after it, in the case's own, marks their end. */
  async after(script: string): Promise<string[]> {
    const mark = randomUUID();
    await this.t.run(`(${script}) && mkdir ${mark}`);
    return (await this.until(`created ${mark}/`)).filter((line) => !line.includes(mark));
  }
}
