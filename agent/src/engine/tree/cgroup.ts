import { readdirSync, readFileSync, rmdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { errnoOf } from "../../fault.ts";
import { type ProcessStat, readStat } from "../../os/proc.ts";
import { withSpareDescriptors } from "../../os/spare-descriptors.ts";
import type { Stoppable } from "./tree.ts";

/** One cgroup v2 directory, with any that its processes have made below it. */
export class Cgroup implements Stoppable {
  constructor(readonly path: string) {}

  get populated(): boolean {
    try {
      return keyedNumber(this.#read("cgroup.events"), "populated") === 1;
    } catch (error) {
      // A cgroup that is gone is empty. One that merely cannot be read at the moment must not be taken for empty.
      return errnoOf(error) !== "ENOENT" && errnoOf(error) !== "ENODEV";
    }
  }

  /** Undefined where the kernel or the enabled controllers lack the file. */
  read(file: string): string | undefined {
    try {
      return this.#read(file);
    } catch {
      return undefined;
    }
  }

  write(file: string, value: string | number): void {
    withSpareDescriptors(() => writeFileSync(`${this.path}/${file}`, String(value), { flag: "r+" }));
  }

  count(file: string, key: string): number | undefined {
    return keyedNumber(this.read(file), key);
  }

  children(): Cgroup[] {
    try {
      const entries = withSpareDescriptors(() => readdirSync(this.path, { withFileTypes: true }));
      return entries.filter((entry) => entry.isDirectory()).map(({ name }) => new Cgroup(join(this.path, name)));
    } catch {
      return [];
    }
  }

  pids(): number[] {
    return (this.read("cgroup.procs") ?? "").split("\n").filter(Boolean).map(Number);
  }

  members(): ProcessStat[] {
    const stats = this.pids().flatMap((pid) => readStat(pid) ?? []);
    // A pid may have been reused before its stat was read. It is then missing from a second listing.
    const listed = new Set(this.pids());
    return [...stats.filter(({ pid }) => listed.has(pid)), ...this.children().flatMap((child) => child.members())];
  }

  killAll(): void {
    // Linux 5.14 added this file. On older kernels the stop's own signals do the work.
    try {
      this.write("cgroup.kill", 1);
    } catch {}
  }

  /** Removes the cgroup. Returns false if the kernel still counts it as in use. */
  remove(): boolean {
    try {
      rmdirSync(this.path);
      return true;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "ENOENT") return true;
      const children = this.children();
      return children.length > 0 && children.every((child) => child.remove()) && this.remove();
    }
  }

  #read(file: string): string {
    return withSpareDescriptors(() => readFileSync(`${this.path}/${file}`, "utf8"));
  }
}

/** The number on the line "KEY NUMBER". */
export function keyedNumber(text: string | undefined, key: string): number | undefined {
  const line = text?.split("\n").find((candidate) => candidate.startsWith(`${key} `));
  return line === undefined ? undefined : Number(line.slice(key.length));
}
