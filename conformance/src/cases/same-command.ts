// Checks how a backend decides whether two starts with one id are the same command. A different command must get
// ALREADY_EXISTS, while a change in options such as the timeout is still a repeat.
import { create } from "@bufbuild/protobuf";
import { WireType } from "@bufbuild/protobuf/wire";
import { AfterExit, ExecRequestSchema, Overflow, Status } from "@guestwire/protocol";
import type { Need } from "../backend/backend.ts";
import type { Case, Context } from "../case.ts";
import { lookUntil } from "./support/looking.ts";
import { COUNT, GATE, KiB, meanwhile, openGate, range, runs } from "./support/programs.ts";
import { OWNER, type Start, start } from "./support/reader.ts";
import { code } from "./support/records.ts";
import { type ExecFields, execute, streamedWays, waysToStart } from "./support/ways.ts";

const bytes = (text: string): Buffer => Buffer.from(text, "latin1");
const LONG = "x".repeat(30 * KiB);

/**
 * Two different starts that a careless comparison or hash would confuse. Each adds its fields and `args` to `sh -c
 * COUNT sh`.
 */
type Pair = [what: string, first: ExecFields, second: ExecFields, need?: Need];

const LOOK_ALIKES: Pair[] = [
  ["one argument and two", { args: ["a b"] }, { args: ["a", "b"] }],
  ["arguments with a comma", { args: ["a,b"] }, { args: ["a", "b"] }],
  ["arguments with a newline", { args: ["a\nb"] }, { args: ["a", "b"] }],
  ["the bounds of arguments", { args: ["a", "bc"] }, { args: ["ab", "c"] }],
  ["the order of arguments", { args: ["a", "b"] }, { args: ["b", "a"] }],
  ["one more empty argument", { args: ["a"] }, { args: ["a", ""] }],
  ["one argument fewer", { args: ["a", "b"] }, { args: ["a"] }],
  ["the end of a long argument", { args: [LONG, `${LONG}a`] }, { args: [LONG, `${LONG}b`] }],
  ["a variable's value", { env: { A: "1" } }, { env: { A: "2" } }],
  ["a variable's name", { env: { A: "" } }, { env: { B: "" } }],
  ["one variable fewer", { env: { A: "1", B: "" } }, { env: { A: "1" } }],
  ["values that change places", { env: { A: "1", B: "2" } }, { env: { A: "2", B: "1" } }],
  ["the bounds of a name", { env: { AB: "C" } }, { env: { A: "BC" } }],
  ...["", " ", "\n", ","].map(
    (joint): Pair => ["a value that looks like two", { env: { A: "1", B: "2" } }, { env: { A: `1${joint}B=2` } }],
  ),
  ["an argument and a variable", { args: ["A=1"] }, { env: { A: "1" } }],
  ["input of the same length", { stdin: bytes("a") }, { stdin: bytes("b") }],
  ["input and none", { stdin: bytes("\0") }, {}],
  ["input that is not UTF-8", { stdin: bytes("\xfe") }, { stdin: bytes("\xff") }],
  ["the end of long input", { stdin: bytes(`${LONG.repeat(5)}a`) }, { stdin: bytes(`${LONG.repeat(5)}b`) }],
  ["merge_stderr and none", { mergeStderr: true }, {}],
  ["a script's text", { script: bytes("a") }, { script: bytes("b") }, "script"],
  ["an empty script and none", { script: bytes("") }, {}, "script"],
  ["a script and input", { script: bytes("ab") }, { script: bytes("a"), stdin: bytes("b") }, "script"],
  ["script_args", { script: bytes(""), scriptArgs: ["a"] }, { script: bytes(""), scriptArgs: ["b"] }, "script"],
];

export const sameCommand: Case[] = [
  {
    name: "once/another-command",
    rules: ["4.3"],
    needs: ["protocol"],
    async run(t) {
      const changes: [string, Start, Need?][] = [
        ["command", { command: "sh" }],
        ["args", t.sh(COUNT, "a")],
        ["cwd", { cwd: `${t.dir}/.` }],
        ["env", { env: { A: "" } }],
        ["merge_stderr", { mergeStderr: true }],
        ["script", { script: bytes(":") }, "script"],
        ["user", { user: "0" }, "user"],
      ];
      const ways = waysToStart(t);
      for (const { name, run } of ways) {
        const request = { ...t.sh(COUNT), id: t.id() };
        const { record } = await run(request);
        const terminal: typeof changes = name === "Exec" ? [] : [["terminal", { terminal: {} }, "terminal"]];
        for (const [what, change, need = "protocol"] of [...changes, ...terminal]) {
          if (t.has(need))
            await t.rejects(`${name} with another ${what}`, run({ ...request, ...change }), "ALREADY_EXISTS");
        }
        for (const other of ways.filter((other) => (other.name === "Exec") !== (name === "Exec"))) {
          await t.rejects(`${other.name} of what ${name} ran`, other.run(request), "ALREADY_EXISTS");
        }
        t.like(`the first ${name}, repeated after those`, await run(request), { record: { pid: record.pid } });
      }
      t.equal("the count of runs", await runs(t), ways.length);
    },
  },
  {
    name: "once/commands-that-look-alike",
    rules: ["4.3"],
    needs: ["protocol"],
    async run(t) {
      const pairs = LOOK_ALIKES.filter(([, , , need = "protocol"]) => t.has(need));
      for (const [what, first, second] of pairs) {
        const id = t.id();
        const over = (fields: ExecFields) => ({ ...fields, ...t.sh(COUNT, "x", ...(fields.args ?? [])), id });
        await execute(t, over(first));
        await t.rejects(`a start that differs in ${what}`, execute(t, over(second)), "ALREADY_EXISTS");
      }
      t.equal("the count of runs", await runs(t), pairs.length);

      const id = t.id();
      await execute(t, { command: "true", args: ["x"], id });
      await t.rejects(
        "a command that has taken in its argument",
        execute(t, { command: "truex", id }),
        "ALREADY_EXISTS",
      );
      if (!t.has("bytes")) return;
      const raw = { command: "true", argsBytes: [bytes("\xfe")], id: t.id() };
      await execute(t, raw);
      const other = execute(t, { ...raw, argsBytes: [bytes("\xff")] });
      await t.rejects("arguments that a record shows alike", other, "ALREADY_EXISTS");
    },
  },
  {
    name: "once/another-command-in-any-state",
    rules: ["4.3"],
    needs: ["protocol"],
    async run(t) {
      const failed = { command: `${t.dir}/missing`, id: t.id() };
      await t.rejects("a missing program", execute(t, failed), "START_FAILED");
      await t.rejects("another command under its id", execute(t, { ...t.sh(COUNT), id: failed.id }), "ALREADY_EXISTS");

      const id = t.id();
      const running = meanwhile(execute(t, { ...t.sh(`${COUNT}; ${GATE}; echo first`), id }));
      await lookUntil(t, "the first run", () => runs(t), Boolean);
      const second = t.within("the refusal of another command", execute(t, { ...t.sh(COUNT), id }));
      await t.rejects("another command under the id of one that runs", second, "ALREADY_EXISTS");
      await openGate(t);
      t.like("the first", await running, { stdout: "first\n", record: { status: Status.EXITED } });
      t.equal("the count of runs", await runs(t), 1);
    },
  },
  {
    name: "once/same-command-with-other-options",
    rules: ["4.2", "4.3"],
    needs: ["protocol"],
    async run(t) {
      // A caller in another language may send a map in any order.
      const names = range(1, 12).map((n) => `V${n}`);
      const variables = (order: string[]) => Object.fromEntries(order.map((name) => [name, name]));
      const request = { ...t.sh(`${COUNT}; echo $$`), env: variables(names), id: t.id() };
      const { stdout } = await execute(t, request);
      const options: ExecFields[] = [
        ...commonOptions(t),
        { env: variables([...names].reverse()) },
        { maxOutputBytes: 1000n },
        { onOverflow: Overflow.STOP },
      ];
      for (const option of options) {
        t.like(`an Exec repeated with ${Object.keys(option)}`, await execute(t, { ...request, ...option }), { stdout });
      }
      const newer = create(ExecRequestSchema, request);
      newer.$unknown = [{ no: 999, wireType: WireType.Varint, data: Uint8Array.of(1) }];
      t.like("an Exec repeated with an unknown field", await t.process.exec(newer), { stdout });
      t.equal("the count of runs", await runs(t), 1);
    },
  },
  {
    name: "once/same-command-by-another-call",
    rules: ["4.2", "4.3"],
    needs: ["exec"],
    async run(t) {
      const request = { ...t.sh(`${COUNT}; exit 3`), id: t.id() };
      const { pid } = await (await start(t, request)).finish();
      for (const option of [...commonOptions(t), { openStdin: true }, { retainBytes: 1000n }]) {
        const { record } = await t.process.spawn({ ...request, ownerKey: OWNER, ...option });
        t.like(`a Stream's start, repeated by Spawn with ${Object.keys(option)}`, record, { pid, exit: code(3) });
      }
      for (const { name, run } of streamedWays(t)) {
        t.like(`a Stream's start, repeated by ${name}`, (await run(request)).record, { pid, exit: code(3) });
      }
      t.equal("the count of runs", await runs(t), 1);
    },
  },
];

/** Options of both ExecRequest and SpawnRequest that are not part of the command. */
function commonOptions(t: Context): Omit<Start, "terminal">[] {
  return [
    { timeoutMs: 50_000 },
    { noTimeout: true },
    { killGraceMs: 1 },
    { afterExit: AfterExit.LEAVE },
    { abandonAfterMs: 50_000 },
    { neverAbandon: true },
    { generatedId: true },
    { instanceId: t.info.instanceId },
    { requiredCapabilities: [t.has("exec") ? "exec" : "oneshot"] },
    ...(t.has("records") ? [{ labels: { attempt: "2" } }] : []),
  ];
}
