// Bundles that differ from the built one, for tests of upgrades.
import { linkSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { runCli } from "./cli.ts";

const ENTRY = "agent/guestwire-agent.cjs";
const SERVING = 'process.argv.every((word) => word !== "--check")';

/**
 * Faults to pass as the `code` of `variantOf`. All but the first pass the `--check` dry run, and fail only when
 * serving.
 */
export const FAULTS = {
  doesNotParse: "this is not JavaScript;",
  exitsAtStart: `if (${SERVING}) process.exit(1);`,
  hangsAtStart: `while (${SERVING});`,
  diesOnceReady: `{ const write = process.stderr.write.bind(process.stderr);
    process.stderr.write = (line) => { if (line.includes('"ready"')) setImmediate(() => process.abort()); return write(line); }; }`,
};

export async function writeBuiltBundle(folder: string): Promise<string> {
  const { code, stderr } = await runCli(["bundle", "--out", folder]);
  if (code !== 0) throw new Error(stderr);
  return folder;
}

/**
 * Copies a bundle to `folder`, sets the version in its manifest, and makes it run `code` first. Node is hard-linked,
 * not copied.
 */
export function variantOf(bundle: string, folder: string, version: string, code = ""): string {
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  for (const path of readdirSync(bundle, { recursive: true, encoding: "utf8" })) {
    const [from, to] = [join(bundle, path), join(folder, path)];
    const status = statSync(from);
    if (status.isDirectory()) mkdirSync(to, { recursive: true });
    else if (path.startsWith("lib")) linkSync(from, to);
    else writeFileSync(to, readFileSync(from), { mode: status.mode });
  }
  const edit = (path: string, pattern: RegExp, replacement: string): void =>
    writeFileSync(join(folder, path), readFileSync(join(folder, path), "utf8").replace(pattern, replacement));
  edit("guestwire-bundle.json", /"version": ".*"/, `"version": "${version}"`);
  // Insert after the #! line. The message lets a test see in the log which version each serving process ran.
  edit(
    ENTRY,
    /\n/,
    `\nif (${SERVING} && process.argv[2] !== "--receive-bundle") console.error("running ${version}");\n${code}\n`,
  );
  return folder;
}
