// `npm start -- ARGS` sets up the checkout and then runs `guestwire ARGS`. The CLI runs in this same process, so that
// stdin, signals and the exit code need no forwarding.
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { setUp } from "./set-up.mjs";
import { ROOT } from "./step.mjs";

await setUp("build");
if (process.argv[2] === "gateway" && !process.argv.includes("--help")) await setUp("sqlite-tools");

// npm runs a script in the package's folder, but paths in ARGS are relative to the folder in which npm was called.
process.env.PWD = process.env.INIT_CWD ?? process.cwd();
process.chdir(process.env.PWD);
process.argv[1] = join(ROOT, "dist/guestwire.cjs");
await import(pathToFileURL(process.argv[1]).href);
