// A copy of each session in a private file. An agent that starts after the keeper has died, and the shared memory with
// it, restores the sessions from these.

import { readdirSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import * as v from "valibot";
import { errnoOf } from "../../fault.ts";
import { log } from "../../log.ts";
import { privatePath, readPrivateJson, writePrivateJson } from "../../os/private-file.ts";
import { stringMap } from "../state/string-map.ts";
import type { StoredSession } from "./stored-session.ts";

const FORMAT = 1;
const SUFFIX = ".json";
/** This is more than the largest possible session and environment take as JSON. */
const MAX_FILE_BYTES = 64 * 1024 * 1024;

export class SessionCopies {
  readonly #prefix: string;

  constructor(stateDirectory: string, memoryDirectory: string) {
    this.#prefix = `${privatePath("session", stateDirectory, memoryDirectory)}-`;
  }

  /** A file that cannot be read is skipped, and a line in its session then fails with NOT_FOUND. */
  load(): StoredSession[] {
    const [text, texts, flag] = [v.string(), stringMap(), v.boolean()];
    const schema = v.object({
      format: v.literal(FORMAT),
      session: v.object({
        ...{ name: text, generatedName: flag, serial: text, createdAt: v.number() },
        ...{ user: text, uid: v.number(), shell: text, login: flag, env: texts, state: texts },
        loss: v.optional(v.object({ message: text, toldId: v.optional(text) })),
      }),
    });
    const sessions = this.#paths().flatMap((path) => {
      try {
        const stored = readPrivateJson(path, MAX_FILE_BYTES);
        return stored === undefined ? [] : [v.parse(schema, stored).session];
      } catch (error) {
        // The parser's message is not logged, because it would quote the file, which may hold secrets.
        log("warn", "state-not-read", { path, error: errnoOf(error) ?? "it is damaged" });
        return [];
      }
    });
    return sessions.sort((one, other) => one.createdAt - other.createdAt);
  }

  save(session: StoredSession): void {
    const path = this.#prefix + session.name + SUFFIX;
    try {
      writePrivateJson(path, { format: FORMAT, session });
    } catch (error) {
      log("warn", "session-not-stored", { path, error: errnoOf(error) });
      // An outdated copy would be worse than none: after a restart, a line would run in another directory than its
      // caller expects.
      this.remove(session.name);
    }
  }

  remove(name: string): void {
    const path = this.#prefix + name + SUFFIX;
    try {
      rmSync(path, { force: true });
    } catch (error) {
      log("warn", "session-not-removed", { path, error: errnoOf(error) });
    }
  }

  #paths(): string[] {
    const [folder, start] = [dirname(this.#prefix), basename(this.#prefix)];
    try {
      const names = readdirSync(folder).filter((name) => name.startsWith(start) && name.endsWith(SUFFIX));
      return names.map((name) => join(folder, name));
    } catch (error) {
      log("warn", "state-not-read", { path: folder, error: errnoOf(error) });
      return [];
    }
  }
}
