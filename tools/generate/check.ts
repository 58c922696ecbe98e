// Fails unless the checked-in code equals what buf generates from proto/. The first argument is the buf template.
// Further arguments name the folders to compare, for a template whose output folders also hold other code.
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const template = process.argv[2] ?? "buf.gen.yaml";
const named = process.argv.slice(3);
const folders = new Set(named.length > 0 ? named : readFileSync(template, "utf8").match(/(?<=^\s+out: )\S+/gm));
if (folders.size === 0) throw new Error(`${template} names no output folder`);

const fresh = mkdtempSync(join(tmpdir(), "guestwire-generated-"));
try {
  execFileSync("buf", ["generate", "--template", template, "--output", fresh], { stdio: "inherit" });
  for (const folder of folders) {
    const diff = spawnSync("diff", ["-ru", "-x", "__pycache__", folder, join(fresh, folder)], { stdio: "inherit" });
    if (diff.error) throw diff.error;
    if (diff.status === 0) continue;
    console.error(`${folder} is not what proto/ generates: run "npm run generate"`);
    process.exitCode = 1;
  }
} finally {
  rmSync(fresh, { recursive: true });
}
