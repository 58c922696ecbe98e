// Bundles every entry point, with its dependencies, into the flat folder dist/.
import { mkdirSync, readdirSync, rmSync } from "node:fs";
import { type BuildOptions, build } from "esbuild";
import { writeNotices } from "./notices.ts";

const shared: BuildOptions = { bundle: true, platform: "node", target: "node20", outdir: "dist", logLevel: "warning" };
const define = { GUESTWIRE_BUNDLED: "true" };

// A chunk's name holds its hash, so an old one would stay for ever.
mkdirSync("dist", { recursive: true });
for (const name of readdirSync("dist")) if (name.startsWith("chunk-")) rmSync(`dist/${name}`);

await Promise.all([
  // Split, so that the CLI loads only the verb in use and every entry point has the same VMError.
  build({
    ...shared,
    entryPoints: {
      index: "clients/typescript/src/index.ts",
      proto: "clients/typescript/src/proto.ts",
      vm: "packages/vm/src/index.ts",
      "vsock-gate": "packages/vm/src/vsock-gate.ts",
      guestwire: "packages/cli/src/main.ts",
    },
    format: "esm",
    splitting: true,
    external: ["better-sqlite3"],
    chunkNames: "chunk-[name]-[hash]",
    define,
    // Bundled CommonJS dependencies call require() for Node's own modules.
    banner: {
      js: 'import { createRequire as bundleRequire } from "node:module"; const require = bundleRequire(import.meta.url);',
    },
  }),
  // One CommonJS file: it starts sooner than a module graph, and is all that a guest needs.
  build({
    ...shared,
    entryPoints: { "guestwire-agent": "agent/src/main.ts" },
    format: "cjs",
    outExtension: { ".js": ".cjs" },
    define: { ...define, "import.meta.dirname": "__dirname" },
    metafile: true,
  }).then((result) => writeNotices(result, "dist/guestwire-agent.LICENSES.txt")),
]);
