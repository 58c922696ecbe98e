import { randomUUID } from "node:crypto";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { type Client, createClient } from "@connectrpc/connect";
import { type FileEvent, fileEventTypes, type WatchRequestSchema, WatchService } from "@guestwire/protocol";
import { BackendError } from "../../backend/backend.ts";
import { fromRpcError } from "../../backend/errors.ts";
import type { Context } from "../../case.ts";
import { casesIn } from "../../case.ts";

type Request = MessageInitShape<typeof WatchRequestSchema>;

export const OVERFLOW = ["overflow ./"];

export const watchCase = casesIn("watch", ["files", "files.watch"]);

/** A backend may report one write more than once, so most cases look only at the rest. */
export function withoutModified(lines: string[]): string[] {
  return lines.filter((line) => !line.startsWith("modified"));
}

export function watchesOf(t: Context, connection = t.own): Client<typeof WatchService> {
  return createClient(WatchService, connection.transport);
}

/** Retries a call that creates a watch while `max_watches` is full, which parallel cases can cause for a while. */
export function whenThereIsRoom<T extends object>(t: Context, call: () => Promise<T>): Promise<T> {
  const unlessFull = (thrown: unknown): undefined => {
    const error = fromRpcError(thrown);
    if (error instanceof BackendError && error.facts.limit === "max_watches") return undefined;
    throw thrown;
  };
  return t.until("room for another watch", () => call().catch(unlessFull), 20_000);
}

/** Formats an event as a line such as "created a/b". A directory's path ends in "/". */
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

  /** Starts a watch, by default on the case's folder. The watch is removed when the case ends. */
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

  /** Makes one Watch call, and returns its events as lines. */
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

  /**
   * Runs a script, and returns all the events that it caused. To know when they have all arrived, it then creates a
   * marker folder and waits for the marker's event.
   */
  async after(script: string): Promise<string[]> {
    const mark = randomUUID();
    await this.t.run(`(${script}) && mkdir ${mark}`);
    return (await this.until(`created ${mark}/`)).filter((line) => !line.includes(mark));
  }
}
