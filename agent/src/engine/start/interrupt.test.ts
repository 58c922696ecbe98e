import { text } from "node:stream/consumers";
import { connect } from "@guestwire/client";
import { startAgent } from "@guestwire/testing";
import { afterAll, beforeAll, expect, test } from "vitest";

const CTRL_C = "\x03";
const HANDLES = `bash -c 'trap "exit 7" INT; echo up; while :; do sleep 0.05; done'`;
const DIES = "bash -c 'echo up; exec sleep 600'";

let agent;
let vm;
beforeAll(async () => {
  agent = await startAgent();
  vm = await connect(agent.target);
});
afterAll(async () => {
  await vm.close();
  await agent.stop();
});

const onTerminal = (line) => vm.terminal({ command: "/bin/sh", args: ["-c", line], shellText: true });

test.each([
  [HANDLES, { code: 7 }],
  [`cd / && A=1 ${HANDLES} 2>&1`, { code: 7 }],
  [DIES, { signal: "SIGINT" }],
  [`${DIES}; sleep 600`, { signal: "SIGINT" }],
  ["spin() { echo up; while :; do :; done; }; spin", { signal: "SIGINT" }],
  [`trap 'exit 9' INT; ${DIES}`, { code: 9 }],
])("after Ctrl-C, %s ends with %j", async (line, exit) => {
  const terminal = await onTerminal(line);
  await terminal.waitForOutput("up");
  await terminal.write(CTRL_C);
  expect(await terminal.exit).toMatchObject(exit);
});

test.each([
  "false; exit",
  "set -e; false || ls /dev/null",
  "set -x; ls /dev/null",
  "set -a; sh -c 'env | grep -c ^__'",
  "trap 'echo bye' EXIT; ls /dev/null",
  ":\nno-such-program é",
])("without Ctrl-C, %j does what it would do untouched", async (line) => {
  const outcome = async (terminal) => [await text(terminal), await terminal.exit];
  const untouched = await vm.terminal({ command: "/bin/sh", args: ["-c", line] });
  expect(await outcome(await onTerminal(line))).toEqual(await outcome(untouched));
});
