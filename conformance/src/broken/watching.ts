// Faults of WatchService.
import { type FileEvent, FileEventType, type WatchRequest } from "@guestwire/protocol";
import { type Fault, faultOf } from "./fault.ts";

const { MODIFIED, REMOVED, OVERFLOW } = FileEventType;

function asking(name: string, caughtBy: string, fields: (request: WatchRequest) => object): Fault {
  return faultOf(name, `watch/${caughtBy}`, {
    watch: (request, real) => real.watch({ ...request, ...fields(request) }),
  });
}

function reporting(name: string, caughtBy: string, change: (events: FileEvent[]) => FileEvent[]): Fault {
  return faultOf(name, `watch/${caughtBy}`, {
    async watch(request, real) {
      const answer = await real.watch(request);
      return { ...answer, events: change(answer.events) };
    },
  });
}

const dropping = (name: string, caughtBy: string, drops: (event: FileEvent) => boolean): Fault =>
  reporting(name, caughtBy, (events) => events.filter((event) => !drops(event)));

export const watchFaults: Fault[] = [
  dropping("reports no change of a folder's mode", "every-kind-of-change", (e) => e.type === MODIFIED && e.isDirectory),
  dropping("takes every *.tmp for its own", "every-kind-of-name", ({ path }) => path.endsWith(".tmp")),
  reportingOneWrite(),
  dropping("misses a file that has gone again", "a-name-that-comes-and-goes", ({ isDirectory }) => !isDirectory),
  dropping("watches no hidden folder", "a-tree-that-was-there", ({ path }) => path.startsWith(".hidden/")),
  reporting("renames every folder that begins alike", "folders-with-like-names", (events) =>
    events.map((event) => ({ ...event, path: event.path.replace(/^ab\//, "zb/") })),
  ),
  asking("applies excludes only with recursive", "a-new-folder-without-recursive", ({ recursive }) =>
    recursive ? {} : { excludes: [] },
  ),
  asking("ignores the slash that ends a glob", "excludes-and-moves", ({ excludes }) => ({
    excludes: excludes.map((glob) => glob.replace(/\/$/, "")),
  })),
  asking("reads path_bytes as text", "paths-of-every-form", ({ path, pathBytes }) => ({
    path: path || Buffer.from(pathBytes).toString(),
    pathBytes: new Uint8Array(),
  })),
  reporting("follows a file that is renamed", "a-file-among-others", (events) =>
    events.map((event) => (event.type === REMOVED ? { ...event, type: MODIFIED } : event)),
  ),
  dropping("loses one event of a burst", "a-burst-that-nobody-reads", ({ path }) => path === "1000"),
  asking("takes a wait of 0 for the default", "waits-its-time", ({ waitMs }) => ({ waitMs: waitMs || undefined })),
  usingEventsUp(),
  faultOf("ends a watch with the call that made it", "watch/outlasts-its-connection", {
    async watch(request, real) {
      const answer = await real.watch(request);
      if (!request.cursor) await real.unwatch({ cursor: answer.cursor });
      return answer;
    },
  }),
  faultOf("makes a watch afresh at a repeat", "watch/a-repeated-first-call", {
    async watch(request, real) {
      if (!request.cursor) await real.unwatch({ id: request.id });
      return real.watch(request);
    },
  }),
  asking("has one watch for all callers with no id", "two-on-one-folder", ({ id }) => ({ id: id || "shared" })),
  asking("tells watches apart by their path alone", "a-cursor-with-other-options", ({ cursor }) =>
    cursor ? { recursive: false, excludes: [] } : {},
  ),
  faultOf("ends no watch by its id", "watch/ended-by-id-or-cursor", {
    unwatch: (request, real) => real.unwatch(request.id ? { id: "none" } : request),
  }),
  dropping("takes an old cursor for one of the new watch", "an-id-that-is-used-again", ({ type }) => type === OVERFLOW),
];

function reportingOneWrite(): Fault {
  const reported = new Set<string>();
  const isRepeat = ({ type, path }: FileEvent): boolean =>
    type === MODIFIED && reported.size === reported.add(path).size;
  return dropping("merges writes into an event that it has given out", "a-file-that-stays-open", isRepeat);
}

function usingEventsUp(): Fault {
  const given = new Set<string>();
  const wasGiven = ({ cursor }: FileEvent): boolean => given.size === given.add(cursor).size;
  return dropping("gives each event to one caller", "a-call-that-was-given-up", wasGiven);
}
