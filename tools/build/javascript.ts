// Bundles every entry point, with its dependencies, into the flat folder dist/.
import { existsSync } from "node:fs";
import { type BuildOptions, build } from "esbuild";

const shared: BuildOptions = { bundle: true, platform: "node", target: "node20", outdir: "dist", logLevel: "warning" };
const define = { GUESTWIRE_BUNDLED: "true" };
const present = (entries: Record<string, string>) =>
  Object.fromEntries(Object.entries(entries).filter(([, p]) => existsSync(p)));

await Promise.all([
  // Split, so that the CLI loads only the verb in use and every entry point has the same VMError.
  build({
    ...shared,
    entryPoints: present({
      index: "clients/typescript/src/index.ts",
      proto: "clients/typescript/src/proto.ts",
      vm: "packages/vm/src/index.ts",
      guestwire: "packages/cli/src/main.ts",
    }),
    format: "esm",
    splitting: true,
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
    entryPoints: present({ "guestwire-agent": "agent/src/main.ts" }),
    format: "cjs",
    outExtension: { ".js": ".cjs" },
    define: { ...define, "import.meta.dirname": "__dirname" },
  }),
]);
