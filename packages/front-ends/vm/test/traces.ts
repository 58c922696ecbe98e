import { readdirSync, readFileSync } from "node:fs";

/**
 * Lists the files in a guest's TMPDIR, and the command lines that contain `mark`. QEMU and its daemon have their
 * temporary folder on their command line, which tells one test's processes from another's.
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
