// The released commit's tests and cases that fail with today's product, each because of a change in CHANGELOG.md.
import type { Difference } from "./differences.ts";

const DIES_BY_SIGNAL = "guestwire dies by that signal";

/** The released conformance suite, against today's agent. */
export const BACKEND_DIFFERENCES: Difference[] = [
  {
    name: "files/large-read",
    failure: /the first Read.size: wanted 4194304, got 4128768/,
    changelog: "A Read with no `length` gives a little under 4 MiB",
  },
  {
    name: "files/replace",
    failure: /wanted 'newnewthe old content 750.*got 'newnewnew 750/,
    changelog: "Writing a file that has other hard links changes what all of its names show",
  },
  ...["max-args", "max-args-total-bytes", "max-env-total-bytes"].map((limit) => ({
    name: `limits/${limit}`,
    failure: /got START_FAILED .*E2BIG/,
    changelog: "can pass them and still be `START_FAILED` with `E2BIG`",
  })),
  {
    name: "start/clean-environment",
    failure: /got \[ 'HOME', 'LANG', 'LOGNAME', 'PATH', 'SHELL', 'USER' \]/,
    changelog: "Commands get `USER`, `LOGNAME`, `SHELL`",
  },
];

/** The released tests of the CLI, with today's CLI. They differ in the same way whichever agent is used. */
export const CLI_DIFFERENCES: Difference[] = [
  {
    name: "exec-pipeline.test.ts: output a stalled reader blocks the program, and a signal still ends both",
    failure: /expected \[ null, 'SIGTERM' \] to deeply equal \[ 143, null \]/,
    changelog: DIES_BY_SIGNAL,
  },
  {
    name: "files-and-ports.test.ts: an interrupted cp leaves the old content, and no upload",
    failure: /expected { code: null, stdout: '', stderr: '' } to match object { code: 130/,
    changelog: DIES_BY_SIGNAL,
  },
  {
    name: "records.test.ts: executions by id a signal to attach leaves the program running",
    failure: /expected { code: null, stdout: 'ready/,
    changelog: DIES_BY_SIGNAL,
  },
  {
    name: "records.test.ts: executions by id logs announces what is no longer kept",
    failure: /expected \[ 125, 1288895 \] to deeply equal \[ \+0, 1288895 \]/,
    changelog: "exit with 125 if output is missing",
  },
  {
    name: "records.test.ts: executions by id cancel bars an id that has not started, and other verbs name an unknown one",
    failure: /expected { code: \+0, .* to match object { code: \+0, stderr: StringMatching.*records\.test\.ts:84:/s,
    changelog: "Some messages on stderr are reworded",
  },
];

export const CURL_DIFFERENCES: Difference[] = [
  {
    name: "outside-clients.test.ts: each tool gets through over TCP with the token, and not without it",
    failure: /to match object { protocolRevision: 1 }/,
    changelog: "The protocol is at revision",
  },
];

const ANSWER_HAS_OUTPUT_TWICE = "`--max-output` bounds the whole answer";

export const MCP_DIFFERENCES: Difference[] = [
  {
    name: "mcp.test.ts: lists its tools, and its guests with their state",
    failure: /expected \[ 'env_exec', 'env_list', …\(10\) \] to deeply equal/,
    changelog: "There are four more tools",
  },
  {
    name: "mcp.test.ts: long output keeps its head and tail, and says how much was cut",
    failure: /to match object { exit_code: \+0, .*mcp\.test\.ts:100:/s,
    changelog: ANSWER_HAS_OUTPUT_TWICE,
  },
  {
    name: "mcp.test.ts: files are written and read, as text in parts or as base64",
    failure: /to deeply equal \[ 1023, undefined,/,
    changelog: ANSWER_HAS_OUTPUT_TWICE,
  },
  ...["box", "here"].map((guest) => ({
    name: `mcp.test.ts: a background command on ${guest} never blocks, says what it no longer has, and is stopped with its children`,
    failure: /expected undefined to be 7902852/,
    changelog: "newest 16 MiB of output stay readable",
  })),
];

export const GATEWAY_DIFFERENCES: Difference[] = [
  {
    name: "one-shot.test.ts: exec answers 200 with what the CLI's --json prints, whatever the exit",
    failure: /to deeply equal \[ 'id', .*one-shot\.test\.ts:21:/s,
    changelog: "answer has `masked` beside the fields",
  },
  {
    name: "one-shot.test.ts: secrets are redacted from output, records and errors",
    failure: /to match object { stdout: '\*{10}/,
    changelog: "A request's `env` is masked only in what is stored",
  },
];
