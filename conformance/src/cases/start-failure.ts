// Checks that a program that cannot start gives START_FAILED with the right step, errno and path, and never an exit
// code such as 126 or 127.
import { ErrorCode, type ErrorFacts, StartStep, Status } from "@guestwire/protocol";
import type { Command, Need } from "../backend/backend.ts";
import type { Case } from "../case.ts";
import { recordOf, spawnOwned } from "./support/records.ts";
import { waysToStart } from "./support/ways.ts";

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
    name: "interpreter-line-in-crlf",
    setUp: "printf '#!/bin/sh\\r\\ntrue\\r\\n' > x; chmod 755 x",
    attempt: (dir) => [{ command: `${dir}/x` }, { step: "program", errno: "ENOENT" }],
  },
  {
    name: "program-under-a-file",
    setUp: ": > x",
    attempt: (dir) => [{ command: `${dir}/x/y` }, { step: "program", errno: "ENOTDIR", path: `${dir}/x/y` }],
  },
  {
    name: "program-is-a-loop-of-links",
    setUp: "ln -s x x",
    attempt: (dir) => [{ command: `${dir}/x` }, { step: "program", errno: "ELOOP", path: `${dir}/x` }],
  },
  {
    name: "program-name-too-long",
    attempt: (dir) => [{ command: `${dir}/${"x".repeat(256)}` }, { step: "program", errno: "ENAMETOOLONG" }],
  },
  {
    name: "missing-program-in-a-good-cwd",
    needs: ["cwd"],
    attempt: (dir) => [
      { command: "./x", cwd: dir },
      { step: "program", errno: "ENOENT" },
    ],
  },
  {
    name: "cwd-is-a-loop-of-links",
    setUp: "ln -s x x",
    needs: ["cwd"],
    attempt: (dir) => [
      { command: "true", cwd: `${dir}/x` },
      { step: "cwd", errno: "ELOOP", path: `${dir}/x` },
    ],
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
        if (t.has("exec")) await t.rejects("Spawn", spawnOwned(t, command), wanted);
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
      for (const command of ["ls -la", "true;true", "/bin/true ", "$SHELL"]) {
        await t.rejects(`the command "${command}"`, t.exec({ command }), "START_FAILED");
      }
    },
  },
  {
    name: "start-failure/closed-cwd",
    rules: ["3.9"],
    needs: ["start-detail", "cwd"],
    async run(t) {
      const mayEnter = await t.run("mkdir -m 600 x; (cd x) 2>/dev/null && echo yes; :");
      const call = t.exec({ command: "true", cwd: `${t.dir}/x` });
      if (mayEnter) return t.like("a start by a user who may enter any directory", await call, { exit: { code: 0 } });
      await t.rejects("the start", call, { code: "START_FAILED", step: "cwd", errno: "EACCES", path: `${t.dir}/x` });
    },
  },
  {
    name: "start-failure/not-when-a-shell-fails",
    rules: ["3.9", "5.1"],
    async run(t) {
      await t.run(": > closed");
      t.like("a shell that cannot find a program", await t.exec(t.sh("exec ./missing")), { exit: { code: 127 } });
      t.like("a shell that cannot run a file", await t.exec(t.sh("exec ./closed")), { exit: { code: 126 } });
    },
  },
  {
    name: "start-failure/record",
    rules: ["3.9", "5.13"],
    needs: ["exec"],
    async run(t) {
      for (const { name, run } of waysToStart(t)) {
        const request = { command: `${t.dir}/x`, args: ["a"], cwd: t.dir, id: t.id() };
        const { message } = await t.rejects(name, run(request), "START_FAILED");
        const path = request.command;
        const detail = { code: ErrorCode.START_FAILED, step: StartStep.PROGRAM, errno: "ENOENT", path };
        const ending = { status: Status.FAILED, exit: undefined, pid: undefined, succeeded: false };
        const record = await recordOf(t, request.id);
        t.like(`the record of ${name}`, record, { ...request, ...ending, failure: { message, detail } });
        t.ok(`the record of ${name} has finished_at`, record.finishedAt, record);
      }
    },
  },
];
