import { execFileSync } from "node:child_process";
import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "./step.mjs";

/**
 * For tests: makes `folder` a git repository that holds what a fresh clone would, if every change in this checkout were
 * committed. A real clone would leave out the changes that are being tested.
 */
export function copyCheckout(folder: string): void {
  const files = execFileSync("git", ["ls-files", "-zco", "--exclude-standard"], { cwd: ROOT, encoding: "utf8" });
  for (const file of files.split("\0")) {
    if (file && existsSync(join(ROOT, file))) cpSync(join(ROOT, file), join(folder, file));
  }
  const author = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"];
  for (const args of [
    ["init", "--quiet"],
    ["add", "."],
    [...author, "commit", "--quiet", "--message=Copy"],
  ]) {
    execFileSync("git", args, { cwd: folder, stdio: ["ignore", "ignore", "pipe"] });
  }
}
