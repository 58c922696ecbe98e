import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { Script } from "node:vm";

/** V8 checks only the length of the source, so the bytecode ends with the source's first line, which holds its hash. */
export function stampOf(source: string): string {
  return `${source.slice(0, source.indexOf("\n"))} ${process.version} ${process.arch}\n`;
}

/** Runs a bundle from its bytecode. Any Node but the one that built it compiles the source, as it otherwise would. */
export function runCompiled(folder: string, name: string): void {
  const path = `${folder}/${name}`;
  compile(path).runInThisContext()(createRequire(path), folder);
}

/** Apart from `runCompiled`, so that the file of bytecode is garbage by the time that the bundle runs. */
function compile(path: string): Script {
  const source = readFileSync(`${path}.cjs`, "utf8");
  const stamp = stampOf(source);
  const cache = readFileSync(`${path}.cache`);
  const fits = cache.toString("latin1", cache.length - stamp.length) === stamp;
  return new Script(source, {
    filename: `${path}.cjs`,
    cachedData: fits ? cache.subarray(0, -stamp.length) : undefined,
  });
}
