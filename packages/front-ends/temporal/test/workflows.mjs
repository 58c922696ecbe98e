import { openGuest } from "guestwire/temporal/workflow";

/** Makes each call, given as `[method, ...arguments]`, one after another. */
export async function inTurn(taskQueue, name, options, calls) {
  const guest = await openGuest(taskQueue, name, options);
  const results = [];
  for (const [method, ...args] of calls) results.push(await guest[method](...args));
  return results;
}

/** Ends at the first failure, without waiting for the other commands. */
export async function atOnce(taskQueue, name, options, commands) {
  const guest = await openGuest(taskQueue, name, options);
  return Promise.all(commands.map((command) => guest.run(command)));
}

/** Returns the failures for arguments that a test could not pass into a workflow as JSON. */
export async function refusals(taskQueue, name) {
  const guest = await openGuest(taskQueue, name);
  const calls = [{ env: new Map([["A", "b"]]) }, { timeoutMs: Infinity }, { stdin: "x".repeat(3_000_000) }];
  const failureOf = (more) =>
    guest.run({ command: "true", ...more }).catch((error) => `${error.type}: ${error.message}`);
  return Promise.all(calls.map(failureOf));
}
