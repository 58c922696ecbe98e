import { ErrorCode, type ErrorFacts, StartStep, Status } from "@guestwire/protocol";
import type { Command, Need } from "../backend/backend.ts";
import type { Case } from "../case.ts";
import { recordOf } from "./support/records.ts";

interface Failure {
  name: string;
  setUp?: string;
  needs?: Need[];
  /** The command, and what its error should say, given the case's folder. */
  attempt(dir: string): [Command, ErrorFacts];
}

const FAILURES: Failure[] = [
  {
    name: "missing-program",
    attempt: (dir) => [{ command: `${dir}/x` }, { step: "program", errno: "ENOENT", path: `${dir}/x` }],
  },
  {
    name: "not-on-path",
    attempt: () => [{ command: "guestwire-no-such-program" }, { step: "program", errno: "ENOENT" }],
  },
  {
    name: "not-executable",
    setUp: "echo true > x; chmod 644 x",
    attempt: (dir) => [{ command: `${dir}/x` }, { step: "program", errno: "EACCES", path: `${dir}/x` }],
  },
  {
    name: "directory-as-program",
    attempt: (dir) => [{ command: dir }, { step: "program", errno: "EACCES", path: dir }],
  },
  {
    name: "missing-interpreter",
    setUp: "echo '#!/no/such/interpreter' > x; chmod 755 x",
    attempt: (dir) => [{ command: `${dir}/x` }, { step: "program", errno: "ENOENT" }],
  },
  {
    name: "missing-cwd",
    needs: ["cwd"],
    attempt: (dir) => [
      { command: "true", cwd: `${dir}/x` },
      { step: "cwd", errno: "ENOENT", path: `${dir}/x` },
    ],
  },
  {
    name: "file-as-cwd",
    setUp: ": > x",
    needs: ["cwd"],
    attempt: (dir) => [
      { command: "true", cwd: `${dir}/x` },
      { step: "cwd", errno: "ENOTDIR", path: `${dir}/x` },
    ],
  },
];

export const startFailures: Case[] = [
  ...FAILURES.map(
    ({ name, setUp = ":", needs = [], attempt }): Case => ({
      name: `start-failure/${name}`,
      rules: ["3.9"],
      needs: ["start-error", ...needs],
      async run(t) {
        await t.run(setUp);
        const [command, facts] = attempt(t.dir);
        const wanted = { code: "START_FAILED", ...(t.has("start-detail") ? facts : {}) } as const;
        await t.rejects("run to its end", t.exec(command), wanted);
        if (t.has("stream")) await t.rejects("streamed", t.spawn(command), wanted);
        if (!t.has("terminal")) return;
        await t.rejects("with a terminal", t.spawn({ ...command, terminal: { cols: 80, rows: 24 } }), wanted);
      },
    }),
  ),
  {
    name: "start-failure/shell-string-as-program",
    rules: ["3.1", "3.9"],
    needs: ["start-error"],
    async run(t) {
      const error = await t.rejects("the command `ls -la`", t.exec({ command: "ls -la" }), "START_FAILED");
      if (t.has("protocol")) t.match("the hint in the message", error.message, /args|argument|split|shell/i);
    },
  },
  {
    name: "start-failure/record",
    rules: ["3.9"],
    needs: ["protocol"],
    async run(t) {
      const request = { command: `${t.dir}/x`, id: t.id() };
      const { message } = await t.rejects("the start", t.process.exec(request), "START_FAILED");
      const detail = { code: ErrorCode.START_FAILED, step: StartStep.PROGRAM, errno: "ENOENT", path: request.command };
      const wanted = { status: Status.FAILED, exit: undefined, pid: undefined, failure: { message, detail } };
      t.like("the record", await recordOf(t, request.id), wanted);
    },
  },
];
