import { VERSION } from "@guestwire/protocol";
import { checkGuest } from "./check.ts";
import { messageOf } from "./fault.ts";
import { readOnce } from "./keeper/inheritance.ts";
import { relay } from "./relay.ts";
import { agentOptions, serve } from "./serve.ts";
import { helpText } from "./settings/help.ts";
import { readAnew, readInvocation } from "./settings/read.ts";

async function main(): Promise<void> {
  const invocation = readInvocation(process.argv.slice(2), process.env, readOnce);
  const { action } = invocation;
  if (action === "help" || action === "version") {
    process.stdout.write(action === "help" ? helpText() : `${VERSION}\n`);
  } else if (action === "check") {
    const { report, usable } = checkGuest(agentOptions(invocation, readAnew));
    process.stdout.write(report);
    process.exitCode = usable ? 0 : 1;
  } else {
    await (action === "serve" ? serve(agentOptions(invocation, readOnce)) : relay(action.relay));
  }
}

main().catch((error) => process.stderr.write(`guestwire-agent: ${messageOf(error)}\n`, () => process.exit(2)));
