import { randomUUID } from "node:crypto";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { type Client, createClient } from "@connectrpc/connect";
import { type FileEvent, fileEventTypes, type WatchRequestSchema, WatchService } from "@guestwire/protocol";
import type { Context } from "../../case.ts";

type Request = MessageInitShape<typeof WatchRequestSchema>;

export function watchesOf(t: Context): Client<typeof WatchService> {
  return createClient(WatchService, t.own.transport);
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
    t.defer(() => watchesOf(t).unwatch({ id: watcher.request.id }));
    t.equal("the first answer's events", await watcher.next(), []);
    return watcher;
  }

  /** The lines of one answer. */
  async next(waitMs = 1000): Promise<string[]> {
    const { events, cursor } = await watchesOf(this.t).watch({ ...this.request, cursor: this.cursor, waitMs });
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
