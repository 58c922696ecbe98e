// Gathers the declarations of each public entry point into dist/types/, since the workspaces are not published.
import { execFileSync } from "node:child_process";
import { readFileSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join, relative, resolve } from "node:path";
import { rollup } from "rollup";
import { dts } from "rollup-plugin-dts";

const OUTPUT = "dist/types";
/** Where tsconfig.types.json puts one declaration file for each source file. */
const EMITTED = ".nx/types";
const ENTRIES = {
  index: "clients/typescript/src/index.ts",
  browser: "clients/typescript/src/browser/index.ts",
  proto: "clients/typescript/src/proto.ts",
  temporal: "packages/front-ends/temporal/src/index.ts",
  "temporal-workflow": "packages/front-ends/temporal/src/workflow.ts",
  vm: "packages/front-ends/vm/src/index.ts",
};

const require = createRequire(import.meta.url);
const declarationOf = (source: string): string => resolve(EMITTED, relative(".", source).replace(/\.ts$/, ".d.ts"));
const dependencies = Object.keys(JSON.parse(readFileSync("package.json", "utf8")).dependencies);

function resolveId(id: string, importer: string | undefined): string | undefined {
  if (id.startsWith("@guestwire/")) return declarationOf(require.resolve(id));
  return importer && id.startsWith(".") ? join(dirname(importer), id.replace(/\.ts$/, ".d.ts")) : undefined;
}

for (const folder of [OUTPUT, EMITTED]) rmSync(folder, { recursive: true, force: true });
// `tsc` is the native compiler. The package "typescript" is version 6, whose API rollup-plugin-dts and the generators need.
execFileSync("node_modules/.bin/tsc", ["-p", "tools/build/tsconfig.types.json"], { stdio: "inherit" });
const bundle = await rollup({
  input: Object.fromEntries(Object.entries(ENTRIES).map(([name, source]) => [name, declarationOf(source)])),
  external: (id) => id.startsWith("node:") || dependencies.some((name) => id === name || id.startsWith(`${name}/`)),
  treeshake: { moduleSideEffects: false },
  plugins: [{ name: "workspaces", resolveId }, dts({ respectExternal: true })],
  onwarn: (warning) => {
    if (warning.code !== "UNUSED_EXTERNAL_IMPORT") throw new Error(warning.message);
  },
});
await bundle.write({ dir: OUTPUT, chunkFileNames: "shared-[name].ts", minifyInternalExports: false });
