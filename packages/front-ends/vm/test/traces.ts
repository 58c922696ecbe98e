import { readdirSync, readFileSync } from "node:fs";

/**
 * What a guest's TMPDIR holds, and the command lines that have `mark` in them. QEMU and its daemon name their temporary
 * folder there, so each test's own can be told apart.
 */
export function tracesOf(temporaryFolder: string, mark = temporaryFolder): string[] {
  const files = readdirSync(temporaryFolder);
  const commandLines = readdirSync("/proc").map((pid) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, "utf8");
    } catch {
      return "";
    }
  });
  return [...commandLines.filter((line) => line.includes(mark)), ...files];
}
