// Copies of the sessions, for an agent that starts after its keeper has ended and taken the shared memory with it.
import { readdirSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import * as v from "valibot";
import { errnoOf } from "../../fault.ts";
import { log } from "../../log.ts";
import { privatePath, readPrivateJson, writePrivateJson } from "../../os/private-file.ts";
import type { StoredSession } from "./stored-session.ts";

const FORMAT = 1;
const SUFFIX = ".json";
/** More than the largest session and environment take as JSON. */
const MAX_FILE_BYTES = 64 * 1024 * 1024;

export class SessionCopies {
  readonly #prefix: string;

  constructor(stateDirectory: string, memoryDirectory: string) {
    this.#prefix = `${privatePath("session", stateDirectory, memoryDirectory)}-`;
  }

  /** A copy that cannot be read is left out. A line in its session is then NOT_FOUND. */
  load(): StoredSession[] {
    const texts = v.custom<Record<string, string>>(
      (value) => typeof value === "object" && Object.values(value ?? [0]).every((each) => typeof each === "string"),
    );
    const [text, flag] = [v.string(), v.boolean()];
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
        // A parser's own message would quote the file.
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
      // No copy is better than an outdated one, in which a line would run somewhere else than its caller thinks.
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
