// WatchService: finds or creates the watch that a request refers to, and answers from its event log.
import { isUtf8 } from "node:buffer";
import { hash } from "node:crypto";
import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  type FileEventSchema,
  fileEventTypes,
  type UnwatchRequest,
  type WatchRequest,
  type WatchResponseSchema,
} from "@guestwire/protocol";
import type { Call } from "../call.ts";
import { monotonicMs } from "../clock.ts";
import type { AgentContext } from "../context.ts";
import { Fault, invalid, limitFacts, quote } from "../fault.ts";
import { checkId } from "../field-checks.ts";
import { toText } from "../files/byte-strings.ts";
import type { Files } from "../files/files.ts";
import { compileGlobs } from "../files/glob.ts";
import type { PathAccess } from "../files/path-access.ts";
import { freshHex } from "../os/fresh-random.ts";
import { type Cursor, formatCursor, parseCursor } from "./cursor.ts";
import type { LoggedEvent } from "./event-log.ts";
import { Watch } from "./watch.ts";

const DEFAULT_WAIT_MS = 30_000;

type Answer = MessageInitShape<typeof WatchResponseSchema>;

/** A validated request. */
interface Wanted {
  request: WatchRequest;
  cursor: Cursor | undefined;
  access: PathAccess;
  subject: string;
}

export class Watches {
  /**
   * An ended watch stays here until it is released, so that its successor does not compete with it for the kernel's
   * inotify limits.
   */
  readonly #byId = new Map<string, Watch>();

  constructor(
    private readonly context: Pick<AgentContext, "limits" | "budget" | "instanceId">,
    private readonly files: Files,
  ) {
    context.budget.addReclaimer((enough, purpose) => {
      if (purpose !== "growth") for (const { events } of this.#byId.values()) events.shrinkUntil(enough);
    });
  }

  async watch(request: WatchRequest, call: Call): Promise<Answer> {
    const deadline = monotonicMs() + Math.min(request.waitMs ?? DEFAULT_WAIT_MS, this.context.limits.maxWaitMs);
    const wanted = await this.#check(request);
    const id = this.#idFor(wanted);
    while (!call.closed) {
      const watch = this.#byId.get(id) ?? this.#make(id, wanted);
      if (!watch.ended && watch.plan.subject !== wanted.subject)
        throw new Fault("ALREADY_EXISTS", `the watch ${quote(id)} has another path, user or options`, { field: "id" });
      if (this.#predatesRestore(watch, wanted.cursor)) watch.end();
      const answer = watch.ended ? undefined : await watch.inUse(() => answerFrom(watch, id, wanted, deadline, call));
      if (answer) return answer;
      await watch.released;
    }
    throw new Fault("ABORTED", "the caller left");
  }

  async unwatch({ id, cursor }: UnwatchRequest): Promise<void> {
    if (cursor === "" && id === "") throw invalid("id", "is empty: give the watch's id, or one of its cursors");
    const watch = this.#byId.get(cursor === "" ? id : parseCursor(cursor).id);
    if (!watch) return;
    watch.unwatched = true;
    watch.end();
    await watch.released;
  }

  async #check(request: WatchRequest): Promise<Wanted> {
    const cursor = request.cursor === "" ? undefined : parseCursor(request.cursor);
    if (!cursor && request.id !== "") checkId(request.id);
    const access = await this.files.runCall(() => this.files.resolveForReading("watch", request));
    const subject = hash(
      "sha256",
      JSON.stringify([access.path, access.credentials, request.recursive, request.excludes]),
    );
    return { request, cursor, access, subject };
  }

  /**
   * Chooses the watch's id. A cursor that is sent with a different path or options than its watch has gets a separate
   * watch, and leaves the first one alone.
   */
  #idFor({ request, cursor, subject }: Wanted): string {
    if (!cursor) return request.id || freshHex(24);
    const named = this.#byId.get(cursor.id);
    return !named || named.plan.subject === subject ? cursor.id : hash("sha256", cursor.id + subject).slice(0, 24);
  }

  /**
   * Whether the watch dates from before a restore. Its readers may then know of changes that were undone, at log
   * positions that will be reused.
   */
  #predatesRestore(watch: Watch, cursor: Cursor | undefined): boolean {
    const fromTheFuture = cursor?.logName === watch.logName && cursor.position > watch.events.given;
    return fromTheFuture || watch.plan.instanceId !== this.context.instanceId;
  }

  #make(id: string, { request, cursor, access, subject }: Wanted): Watch {
    const { limits, instanceId } = this.context;
    const excludes = compileGlobs("excludes", request.excludes);
    if (this.#byId.size >= limits.maxWatches)
      throw new Fault(
        "QUOTA_EXCEEDED",
        `${this.#byId.size} watches are open, which is max_watches: end one, or watch a folder above several`,
        limitFacts("maxWatches", limits.maxWatches),
      );
    const { recursive } = request;
    const idleMs = limits.watchIdleMs;
    const watch = new Watch({ access, subject, recursive, excludes, instanceId, idleMs, mustExist: !cursor });
    this.#byId.set(id, watch);
    void watch.released.then(() => this.#byId.delete(id));
    return watch;
  }
}

/** Returns undefined if the watch has ended by itself, and must be recreated. */
async function answerFrom(
  watch: Watch,
  id: string,
  { cursor }: Wanted,
  deadline: number,
  call: Call,
): Promise<Answer | undefined> {
  const { events, logName } = watch;
  const cursorAt = (position: number): string => formatCursor({ id, logName, position });
  await watch.started;
  const ownCursor = cursor?.logName === logName;
  const waitMs = deadline - monotonicMs();
  if (ownCursor && cursor.position === events.end && waitMs > 0 && !watch.ended)
    await watch.waitForEvents(waitMs, call);
  if (watch.unwatched) return { cursor: cursor ? formatCursor(cursor) : cursorAt(0) };
  // A reader without a position in this log can be answered even by an ended watch, because its next call learns of the
  // loss. So a flood of changes that ends each new watch at once cannot keep a call from ever being answered.
  if (watch.ended && ownCursor) return undefined;
  if (!cursor) return { cursor: cursorAt(events.skipToEnd()) };

  const page = ownCursor ? events.read(cursor.position) : undefined;
  if (page) {
    const messages = page.map((event, index) => toMessage(event, cursorAt(cursor.position + index + 1)));
    return { events: messages, cursor: cursorAt(cursor.position + page.length) };
  }
  const next = cursorAt(events.skipToEnd());
  return { events: [toMessage({ type: "overflow", path: "", isDirectory: watch.isDirectory }, next)], cursor: next };
}

function toMessage({ type, path, isDirectory }: LoggedEvent, cursor: string): MessageInitShape<typeof FileEventSchema> {
  const bytes = Buffer.from(path, "latin1");
  const pathBytes = isUtf8(bytes) ? undefined : bytes;
  return { type: fileEventTypes.value(type), path: toText(path) || ".", pathBytes, isDirectory, cursor };
}
