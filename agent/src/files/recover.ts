// Finishes the file changes during which an earlier agent was killed.
import { constants } from "node:fs";
import { AT_FDCWD, FileStatus, fileCall, O_PATH } from "@guestwire/linux";
import type { Budget } from "../engine/budget.ts";
import { isTemporaryName, remove } from "./change.ts";
import type { Note, Notes } from "./notes.ts";
import { overwrite } from "./overwrite.ts";
import { Place, toText } from "./place.ts";
import { toMs } from "./read.ts";

/** A file that changed this long after its copy was last known to be going on was written by somebody else. */
const LATER_CHANGE_MS = 3000;

export function recoverChanges(notes: Notes, budget: Budget): Promise<void> {
  return notes.takeEach(async ({ hidden, into, credentials }, lastActiveMs) => {
    const place = new Place("clear up", hidden, credentials, budget);
    if (!isTemporaryName(place.name)) throw new Error("it names no hidden file of an agent's");
    try {
      if (into) await finishCopy(place, into, lastActiveMs);
    } finally {
      await remove(place, true, true);
    }
  });
}

async function finishCopy(hidden: Place, into: NonNullable<Note["into"]>, lastActiveMs: number): Promise<void> {
  const place = hidden.at(into.path);
  const openContent = fileCall.open(AT_FDCWD, hidden.path, constants.O_NOFOLLOW | constants.O_NONBLOCK);
  const openParent = fileCall.open(AT_FDCWD, place.parent.path, O_PATH | constants.O_DIRECTORY);
  await hidden.using(openContent, (fd) =>
    place.using(openParent, async (dir) => {
      const [content, status] = [new FileStatus(), new FileStatus()];
      await place.must(fileCall.status(fd, "", true, content), fileCall.status(dir, place.name, false, status));
      if (status.identity !== into.identity || toMs(status.changed) > lastActiveMs + LATER_CHANGE_MS)
        throw new Error(`${toText(into.path)} has been changed since, and is left as it is`);
      const options = { mode: into.mode, sync: false, force: true };
      await overwrite(place, { dir, name: place.name, status }, { fd, size: Number(content.size) }, options);
    }),
  );
}
