// Test fixtures that are cleaned up when the current test ends.
import { mkdtempSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { type AgentOptions, startAgent, type TestAgent } from "./agent.ts";

export async function agentForTest(options?: AgentOptions): Promise<TestAgent> {
  const agent = await startAgent(options);
  onTestFinished(() => agent.stop());
  return agent;
}

export function folderForTest(): string {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "guestwire-test-")));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** A zombie does not count: whether it is reaped is up to its parent. */
export function isRunning(pid: number): boolean {
  try {
    return !/\) [ZX] /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}
