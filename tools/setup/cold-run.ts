// `npm run test:cold` runs `npm test`, or another command, as a new user would: in a fresh clone, with empty caches.
import { join } from "node:path";
import { parseArgs } from "node:util";
import { copyCheckout } from "./copy-checkout.ts";
import { createNewUser } from "./new-user.ts";
import { FORWARDED_SIGNALS, report, run } from "./step.mjs";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { "same-user": { type: "boolean" }, "same-node": { type: "boolean" }, keep: { type: "boolean" } },
});
const command = positionals.length > 0 ? positionals : ["npm", "test"];

const user = await createNewUser({ unprivileged: !values["same-user"], node24: !values["same-node"] });
const clone = join(user.home, "guestwire");
const inClone = [...user.prefix, "env", "--chdir", clone];
// `run` forwards a signal to the command and then raises it again, which must not end this process before the clean-up.
for (const signal of FORWARDED_SIGNALS) process.on(signal, () => {});
try {
  copyCheckout(clone);
  user.own(clone);
  process.exitCode = await run([...inClone, ...command], "inherit");
} finally {
  if (values.keep) report(`the clone is kept in ${clone}`);
  else user.remove();
}
