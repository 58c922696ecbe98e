// Runs WatchService on real files in the test's own process. Its reader builds a picture of the tree from the events,
// which a test can compare with the real tree.
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join, relative } from "node:path";
import { create } from "@bufbuild/protobuf";
import { DEFAULT_LIMITS, fileEventTypes, WatchRequestSchema } from "@guestwire/protocol";
import { folderForTest } from "@guestwire/testing/scoped";
import { onTestFinished } from "vitest";
import { Call } from "../src/call.ts";
import { PathAccess } from "../src/files/path-access.ts";
import { Budget } from "../src/memory/budget.ts";
import { Watches } from "../src/watch/watches.ts";

export function watchesForTest(changedLimits = {}) {
  const dir = folderForTest();
  const limits = { ...DEFAULT_LIMITS, ...changedLimits };
  const budget = new Budget(limits.memoryBudgetBytes);
  const files = {
    runCall: (work) => work(),
    resolveForReading: async (action, { path }) => new PathAccess(action, path, undefined, budget),
  };
  const watches = new Watches({ budget, limits, instanceId: "test" }, files);

  const watch = async ({ cursor = "", ...fields } = {}) => {
    const reader = {
      cursor,
      /** The events of the first answer, as lines of text. */
      opening: [],
      /** The paths that the reader believes to exist, in the form that `pathsUnder` returns. */
      known: new Set(pathsUnder(dir)),
      async next(waitMs = 1000) {
        const request = create(WatchRequestSchema, { path: dir, ...fields, cursor: reader.cursor, waitMs });
        const { events = [], cursor } = await watches.watch(request, new Call());
        reader.cursor = cursor;
        return events.map(({ type, path, isDirectory }) => {
          const [name, shown] = [fileEventTypes.name(type), isDirectory ? `${path}/` : path];
          if (name === "created") reader.known.add(shown);
          if (name === "removed") reader.known.delete(shown);
          if (name === "removed" && isDirectory)
            for (const each of reader.known) if (each.startsWith(shown)) reader.known.delete(each);
          return `${name} ${shown}`;
        });
      },
      async until(line) {
        const seen = [];
        while (!seen.includes(line)) seen.push(...(await reader.next()));
        return seen;
      },
    };
    reader.opening = await reader.next(0);
    onTestFinished(() => watches.unwatch({ cursor: reader.cursor }));
    return reader;
  };
  return { dir, at: (path) => join(dir, path), budget, watches, watch };
}

/** Returns the paths under `dir`, sorted. A directory's path ends in "/". */
export function pathsUnder(dir) {
  return readdirSync(dir, { recursive: true, withFileTypes: true })
    .map((entry) => relative(dir, join(entry.parentPath, entry.name)) + (entry.isDirectory() ? "/" : ""))
    .sort();
}

/** For each inotify instance of a process, how many files it watches. */
export function inotifyInstances(pid = "self") {
  return readdirSync(`/proc/${pid}/fd`).flatMap((fd) => {
    try {
      if (readlinkSync(`/proc/${pid}/fd/${fd}`) !== "anon_inode:inotify") return [];
      return [readFileSync(`/proc/${pid}/fdinfo/${fd}`, "utf8").split("inotify wd:").length - 1];
    } catch {
      // The descriptor was closed after it was listed.
      return [];
    }
  });
}
