// Recovery from the notes in the state directory, which are all that is left after the keeper is killed.
// A kill is simulated by system calls that never return, so that none of the change's clean-up runs.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileCall } from "@guestwire/linux";
import { folderForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test, vi } from "vitest";
import { Budget } from "../memory/budget.ts";
import { SharedMemory } from "../memory/shared-memory.ts";
import { move } from "./move.ts";
import { Notes } from "./notes.ts";
import { PathAccess } from "./path-access.ts";
import { ProgressStore } from "./progress.ts";
import { StagedFile } from "./staged-file.ts";

const sh = (cwd, line) => execFileSync("sh", ["-ec", line], { cwd, encoding: "latin1" });
const [SET_SIZE] = fileCall.setSize(0, 0);
const [COPY] = fileCall.copyBytes(0, 0, 0, 0);
const [LINK] = fileCall.link(0, 0, "");

/**
 * Runs `change` up to and including its first system call of the given kind, and then stalls it for ever, as a kill
 * would.
 */
async function cutShort(kind, path, change) {
  const state = folderForTest();
  const budget = new Budget(1 << 24);
  const { attempt, attemptCommit } = PathAccess.prototype;
  // Turn tracing off, so that the change's commit calls also go through `attempt`, where the mock below sees them.
  vi.spyOn(PathAccess.prototype, "attemptCommit").mockImplementation(function (...args) {
    return attemptCommit.apply(this.untraced, args);
  });
  vi.useFakeTimers({ toFake: ["setInterval"] });
  await new Promise((stopped, failed) => {
    vi.spyOn(PathAccess.prototype, "attempt").mockImplementation(function (...calls) {
      const index = calls.findIndex(([each]) => each === kind);
      if (index < 0) return attempt.apply(this, calls);
      return new Promise(() => attempt.apply(this, calls.slice(0, index + 1)).then(stopped));
    });
    const progress = new ProgressStore(new SharedMemory(), budget, new Notes(state)).begin({ id: "" }, undefined);
    change(new PathAccess("test", path, undefined, budget, progress)).then(failed, failed);
  }).finally(() => {
    vi.restoreAllMocks();
    vi.useRealTimers();
  });
  const recover = async () => {
    // Load the modules afresh, as a new agent would. Otherwise the recovery would wait for a lock that the stalled
    // change still holds.
    vi.resetModules();
    const uptime = vi.spyOn(process, "uptime").mockReturnValue(0);
    onTestFinished(() => uptime.mockRestore());
    const { recoverNotes } = await import("./recover.ts");
    await recoverNotes(new Notes(state), budget);
    expect(readdirSync(join(state, "file-changes"))).toEqual([]);
  };
  return { recover, state };
}

async function write(access) {
  const file = await StagedFile.create(access, { createParents: false, exclusive: false, sync: false });
  await file.write(Buffer.from("new\n"), 0);
  await file.commit();
}

test("a copy into a file is finished", async () => {
  const dir = folderForTest();
  sh(dir, "echo the old content > file; chmod 640 file; ln file other");
  const { recover } = await cutShort(COPY, join(dir, "file"), write);
  expect(sh(dir, "cat other")).toBe("new\nold content\n");
  await recover();
  expect(sh(dir, "cat other; stat -c %a file; ls -A")).toBe("new\n640\nfile\nother\n");
});

test("a file that was written after the kill is left as it is", async () => {
  const dir = folderForTest();
  sh(dir, "echo the old content > file; ln file other");
  const { recover, state } = await cutShort(LINK, join(dir, "file"), write);
  sh(dir, `touch -d '1 minute ago' '${state}'/file-changes/*; echo later > file`);
  await recover();
  expect(sh(dir, "cat other; ls -A")).toBe("later\nfile\nother\n");
});

test("a replacement that had got its hidden name is removed, and a damaged note stops nothing", async () => {
  const dir = folderForTest();
  sh(dir, "echo old > file");
  const { recover, state } = await cutShort(LINK, join(dir, "file"), write);
  expect(readdirSync(dir)).toHaveLength(2);
  sh(`${state}/file-changes`, `mkfifo 0; echo '{' > 00; echo '{"hidden": "${dir}/file"}' > 000`);
  await recover();
  expect(sh(dir, "cat file; ls -A")).toBe("old\nfile\n");
});

test.runIf(statSync("/dev/shm").dev !== statSync(tmpdir()).dev)("a move's hidden copy is removed", async () => {
  const [here, there] = [folderForTest(), mkdtempSync("/dev/shm/guestwire-test-")];
  onTestFinished(() => rmSync(there, { recursive: true }));
  sh(here, "mkdir tree; echo kept > tree/file");
  const { recover } = await cutShort(SET_SIZE, join(here, "tree"), (access) =>
    move(access, join(there, "tree"), false),
  );
  expect(readdirSync(there)).toHaveLength(1);
  await recover();
  expect([readdirSync(there), sh(here, "cat tree/file")]).toEqual([[], "kept\n"]);
});
