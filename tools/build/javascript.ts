// Bundles every entry point, with its dependencies, into the flat folder dist/.
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { chmodSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { promisify } from "node:util";
import { type BuildOptions, type BuildResult, build, type OutputFile, type Plugin } from "esbuild";
import { writeNotices } from "./notices.ts";
import { nativeBase64, withoutOtherVerbs } from "./patches.ts";

const shared: BuildOptions = {
  bundle: true,
  platform: "node",
  target: "node20",
  outdir: "dist",
  logLevel: "warning",
  metafile: true,
  define: { GUESTWIRE_BUNDLED: "true" },
};
const commonJs: BuildOptions = {
  ...shared,
  format: "cjs",
  outExtension: { ".js": ".cjs" },
  define: { ...shared.define, "import.meta.dirname": "__dirname" },
};

/** Left out of the bundles, because the user's own copies must be used. Only `guestwire/temporal` loads them. */
const PEERS = ["@temporalio/*"];

const COMMANDS = ["guestwire", "guestwire-agent"];
/**
 * A command must start as `node -- FILE`. Without the `--`, Node takes the command's --env-file option as its own, and
 * obeys a NODE_OPTIONS in that file that was meant for the guest. A #! line can pass the `--` only through `env -S`,
 * which BusyBox lacks, so the file starts as a shell script. Node reads the second line as a string and a comment.
 */
const COMMAND_HEADER = `#!/usr/bin/env sh
":" //; exec node -- "$0" "$@"`;

/** Builds a single-file bundle and its V8 bytecode, which starts much faster than a graph of modules. */
async function buildCompiled(name: string, entry: string, plugins: Plugin[]): Promise<BuildResult> {
  // A script that is run through `vm.Script` cannot use import().
  const supported = { "dynamic-import": false };
  const result = await build({
    ...commonJs,
    entryPoints: [entry],
    plugins,
    supported,
    // The file is one function, so that the loader need not copy its text to wrap it.
    banner: { js: "(function (require, __dirname) {" },
    footer: { js: "})" },
    write: false,
  });
  const { text } = result.outputFiles[0] as OutputFile;
  writeFileSync(`dist/${name}.cjs`, `// ${createHash("sha256").update(text).digest("hex")}\n${text}`);
  const args = ["--random-seed=1", "--import", "tsx", "tools/build/code-cache.ts", `dist/${name}`];
  await promisify(execFile)(process.execPath, args);
  return result;
}

// Delete earlier output. Stale chunks would pile up, and a stale entry point would hide that it is not built any more.
mkdirSync("dist", { recursive: true });
for (const name of readdirSync("dist")) if (name.endsWith(".js")) rmSync(`dist/${name}`);

const [host, agent, re2, emulator] = await Promise.all([
  // Split, so that the CLI loads only the verb in use and every entry point has the same VMError.
  build({
    ...shared,
    entryPoints: {
      index: "clients/typescript/src/index.ts",
      proto: "clients/typescript/src/proto.ts",
      temporal: "packages/front-ends/temporal/src/index.ts",
      vm: "packages/front-ends/vm/src/index.ts",
      "vsock-gate": "packages/front-ends/vm/src/vsock-gate.ts",
      guestwire: "packages/front-ends/cli/src/main.ts",
    },
    format: "esm",
    splitting: true,
    external: PEERS,
    plugins: [nativeBase64],
    chunkNames: "chunk-[name]-[hash]",
    // Bundled CommonJS dependencies call require() for Node's own modules.
    banner: { js: 'const require = process.getBuiltinModule("node:module").createRequire(import.meta.url);' },
  }),
  buildCompiled("guestwire-agent-code", "agent/src/main.ts", [nativeBase64]),
  build({ ...commonJs, entryPoints: { "guestwire-agent-re2": "agent/src/ready/re2.ts" } }),
  build({ ...commonJs, entryPoints: { "guestwire-agent-emulator": "agent/src/emulator/emulator.ts" } }),
  buildCompiled("guestwire-quick", "packages/front-ends/cli/src/main.ts", [nativeBase64, withoutOtherVerbs]),
  build({
    ...commonJs,
    entryPoints: COMMANDS.map((name) => `tools/build/entries/${name}.ts`),
    banner: { js: COMMAND_HEADER },
  }),
  // Temporal runs workflows in a sandbox without Node's modules, so this shares no chunk with the others.
  build({
    ...shared,
    entryPoints: { "temporal-workflow": "packages/front-ends/temporal/src/workflow.ts" },
    platform: "neutral",
    format: "esm",
    external: PEERS,
  }),
]);
for (const name of COMMANDS) chmodSync(`dist/${name}.cjs`, 0o755);
writeNotices(host, "dist/LICENSES.txt");
writeNotices(agent, "dist/guestwire-agent.LICENSES.txt");
writeNotices(re2, "dist/guestwire-agent-re2.LICENSES.txt");
writeNotices(emulator, "dist/guestwire-agent-emulator.LICENSES.txt");
