import { writeFileSync } from "node:fs";
import { VERSION } from "@guestwire/protocol";
import { RECEIVE_FLAG } from "@guestwire/protocol/bundle";
import { checkGuest } from "./check/check.ts";
import { messageOf } from "./fault.ts";
import { readOnce } from "./keeper/inheritance.ts";
import { relay } from "./relay.ts";
import { agentOptions, serve } from "./serve.ts";
import { helpText } from "./settings/help.ts";
import { readAnew, readInvocation } from "./settings/read.ts";
import { receiveBundle } from "./upgrade/receive.ts";

async function main(): Promise<void> {
  nameProcess();
  if (process.argv[2] === RECEIVE_FLAG) return receiveBundle();
  const invocation = readInvocation(process.argv.slice(2), process.env, readOnce);
  const { action } = invocation;
  if (action === "help" || action === "version") {
    process.stdout.write(action === "help" ? helpText() : `${VERSION}\n`);
  } else if (action === "check") {
    const { report, usable } = await checkGuest(agentOptions(invocation, readAnew));
    process.stdout.write(report);
    process.exitCode = usable ? 0 : 1;
  } else {
    await (action === "serve" ? serve(agentOptions(invocation, readOnce)) : relay(action.relay));
  }
}

/**
 * Sets the name that `ps` shows and `killall` matches, which Node 24 would leave as "MainThread". Setting
 * `process.title` would also overwrite the command line.
 */
function nameProcess(): void {
  try {
    writeFileSync("/proc/self/comm", "guestwire-agent", { flag: "r+" });
  } catch {
    // `--check` must run without /proc, in order to report that it is missing.
  }
}

main().catch((error) => process.stderr.write(`guestwire-agent: ${messageOf(error)}\n`, () => process.exit(2)));
