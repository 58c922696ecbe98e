// Writes docs/reference/, or with --check fails unless it is current.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { cliReference } from "./cli-reference.ts";
import { protocolReference } from "./protocol-reference.ts";

mkdirSync("docs/reference", { recursive: true });
for (const [name, text] of Object.entries({ protocol: protocolReference(), commands: cliReference() })) {
  const path = `docs/reference/${name}.md`;
  if (!process.argv.includes("--check")) {
    writeFileSync(path, `${text}\n`);
  } else if (readFileSync(path, "utf8") !== `${text}\n`) {
    console.error(`${path} is stale: run "npm run generate"`);
    process.exitCode = 1;
  }
}
