// Writes V8's bytecode for the bundle PATH.cjs as PATH.cache. With --random-seed, the same bundle gives the same bytes.
import { readFileSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { setFlagsFromString } from "node:v8";
import { Script } from "node:vm";
import { stampOf } from "./entries/run-compiled.ts";

const path = process.argv[2] as string;
const source = readFileSync(`${path}.cjs`, "utf8");
// V8 caches only the functions that it has compiled, so turn lazy compilation off. The cache also records V8's flags,
// which must match those of a plain Node, so turn it on again before writing.
setFlagsFromString("--no-lazy");
const script = new Script(source, { filename: basename(path) });
setFlagsFromString("--lazy");
// The stamp comes last, because V8 makes a copy of bytecode that does not begin on a word boundary.
writeFileSync(`${path}.cache`, Buffer.concat([script.createCachedData(), Buffer.from(stampOf(source))]));
