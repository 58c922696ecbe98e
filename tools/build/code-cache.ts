// Writes V8's bytecode for the bundle PATH.cjs as PATH.cache. With --random-seed, the same bundle gives the same bytes.
import { readFileSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { setFlagsFromString } from "node:v8";
import { compile, stampOf } from "./entries/run-compiled.ts";

const path = process.argv[2] as string;
const source = readFileSync(`${path}.cjs`, "utf8");
// Only what has been compiled is cached. So are the flags in force, which must then be those of a plain Node.
setFlagsFromString("--no-lazy");
const script = compile(source, basename(path));
setFlagsFromString("--lazy");
writeFileSync(`${path}.cache`, Buffer.concat([Buffer.from(stampOf(source)), script.createCachedData()]));
