import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";

/** Writes each text to its path. With --check it writes nothing, and fails the process if any file differs. */
export function writeOrCheck(files: Record<string, string>): void {
  for (const [path, text] of Object.entries(files)) {
    if (!process.argv.includes("--check")) {
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, `${text}\n`);
    } else if (readFileSync(path, "utf8") !== `${text}\n`) {
      console.error(`${path} is stale: run "npm run generate"`);
      process.exitCode = 1;
    }
  }
}
