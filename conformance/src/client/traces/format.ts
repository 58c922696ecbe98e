// The form of a trace, and the checks that a file of traces must pass before it is played. docs/traces.md describes
// the form for those who write a trace.
import type { DescMessage, DescMethod } from "@bufbuild/protobuf";
import { codeFromString } from "@connectrpc/connect/protocol-connect";
import { ErrorDetailSchema, InfoResponseSchema, ProcessService } from "@guestwire/protocol";
import * as v from "valibot";
import { toMessage, variablesIn } from "./values.ts";

/** Attach is not among them: each of its messages counts as a Stream, WriteInput, Ack or Resize request. */
export const METHODS = new Map<string, DescMethod>(
  ProcessService.methods.filter(({ name }) => name !== "Attach").map((method) => [method.name, method]),
);
/** A client sends these when its own timers say so. The scripted backend therefore answers them by itself. */
export const BACKGROUND_METHODS = ["Ack", "Confirm"];

const fields = v.record(v.string(), v.unknown());
const method = v.picklist([...METHODS.keys()]);
const rpcStatus = v.pipe(
  v.string(),
  v.check((name) => codeFromString(name) !== undefined, 'give an RPC status, such as "unavailable"'),
);
const outcome = { returns: v.optional(fields), fails: v.optional(fields) };
const step = <Entries extends v.ObjectEntries>(entries: Entries) =>
  v.strictObject({ ...entries, why: v.optional(v.string()) });

/** The schema of each kind of step, under the key that marks a step as being of that kind. */
const STEPS = {
  do: step({ do: v.string(), with: v.optional(fields, {}), ...outcome }),
  see: step({ see: v.string(), ...outcome }),
  expect: step({ expect: method, with: v.optional(fields, {}) }),
  never: step({ never: v.picklist(BACKGROUND_METHODS), with: v.optional(fields, {}) }),
  answer: step({ answer: method, with: fields, half: v.optional(v.literal(true)) }),
  end: step({ end: method, status: v.optional(rpcStatus), error: v.optional(fields) }),
  cut: step({ cut: v.literal("connection") }),
  cutEvery: step({ cutEvery: v.array(v.picklist(["Info", ...METHODS.keys()])) }),
  info: step({ info: fields }),
};
const KINDS = Object.keys(STEPS) as (keyof typeof STEPS)[];

const TraceSchema = v.strictObject({
  name: v.pipe(v.string(), v.regex(/^[a-z0-9-]+$/, "use lower-case letters, digits and dashes")),
  about: v.string(),
  rules: v.pipe(v.array(v.string()), v.nonEmpty("name at least one rule of the specification")),
  connect: v.optional(v.strictObject({ reconnectMs: v.number() })),
  info: v.optional(fields, {}),
  steps: v.pipe(v.array(fields), v.nonEmpty("give at least one step")),
});

export type Step = v.InferOutput<(typeof STEPS)[keyof typeof STEPS]>;
export type Trace = Omit<v.InferOutput<typeof TraceSchema>, "steps"> & { steps: Step[] };

/** Throws an error that names the file, the trace, the step and what is wrong there. */
export function parseTraces(file: string, json: unknown): Trace[] {
  const names = new Set<string>();
  return at(file, () => parse(v.array(fields), json)).map((each, index) =>
    at(`${file}, trace ${typeof each.name === "string" ? each.name : index + 1}`, () => {
      const trace = parseTrace(each);
      if (names.has(trace.name)) throw new Error("an earlier trace has the same name");
      names.add(trace.name);
      return trace;
    }),
  );
}

function parseTrace(json: unknown): Trace {
  const trace = parse(TraceSchema, json);
  at("info", () => toMessage(InfoResponseSchema, trace.info));
  const checker = new StepChecker();
  const steps = trace.steps.map((each, index) => at(`step ${index + 1}`, () => checker.check(parseStep(each))));
  const [unseen] = checker.pending;
  if (unseen) throw new Error(`no "see" step says how its "${unseen}" ends`);
  return { ...trace, steps };
}

function parseStep(json: object): Step {
  const kind = KINDS.find((each) => each in json);
  if (!kind) throw new Error(`it needs one of the keys ${KINDS.join(", ")}`);
  return parse(STEPS[kind], json);
}

/** Checks a step's messages against the schema, and checks that the earlier steps have made the step possible. */
class StepChecker {
  /** The operations that a `do` has begun and no `see` has ended yet. */
  readonly pending = new Set<string>();
  readonly #expected = new Set<string>();
  readonly #variables = new Set<string>();

  check(step: Step): Step {
    if ("do" in step || "see" in step) this.#checkOperation(step);
    else if ("info" in step) this.#checkSent(InfoResponseSchema, step.info);
    else if ("never" in step) this.#checkSent(methodOf(step.never).input, step.with);
    else if ("expect" in step) {
      toMessage(methodOf(step.expect).input, step.with);
      this.#expected.add(step.expect);
      this.#bind(step.with);
    } else if ("answer" in step) {
      this.#checkOpen(step.answer);
      this.#checkSent(methodOf(step.answer).output, step.with);
    } else if ("end" in step) {
      this.#checkOpen(step.end);
      this.#checkSent(ErrorDetailSchema, step.error ?? {});
    }
    return step;
  }

  #checkOperation(step: Extract<Step, { do: string } | { see: string }>): void {
    const { returns, fails } = step;
    if (returns && fails) throw new Error('"returns" excludes "fails"');
    if ("see" in step) {
      if (!returns && !fails) throw new Error('it needs "returns" or "fails"');
      if (!this.pending.delete(step.see)) throw new Error(`no "${step.see}" is under way`);
    } else {
      this.#checkBound(step.with);
      if (this.pending.has(step.do)) throw new Error(`an earlier "${step.do}" is still under way`);
      if (step.do === "abort" && !this.pending.has(String(step.with.of))) {
        throw new Error('"of" must name an operation that is under way');
      }
      if (!returns && !fails) this.pending.add(step.do);
    }
    this.#bind(returns ?? fails);
  }

  #checkOpen(name: string): void {
    if (BACKGROUND_METHODS.includes(name)) throw new Error(`the backend answers ${name} by itself`);
    if (!this.#expected.has(name)) throw new Error(`no earlier step expects ${name}`);
  }

  #checkSent(schema: DescMessage, json: object): void {
    toMessage(schema, json);
    this.#checkBound(json);
  }

  #checkBound(json: unknown): void {
    const unbound = variablesIn(json).find((name) => !this.#variables.has(name));
    if (unbound) throw new Error(`${unbound} has no value yet: an earlier "expect" must give it one`);
  }

  #bind(json: unknown): void {
    for (const name of variablesIn(json)) this.#variables.add(name);
  }
}

export function methodOf(name: string): DescMethod {
  const found = METHODS.get(name);
  if (!found) throw new Error(`a trace cannot use the method ${name}`);
  return found;
}

function parse<Schema extends v.GenericSchema>(schema: Schema, json: unknown): v.InferOutput<Schema> {
  const result = v.safeParse(schema, json);
  if (result.success) return result.output;
  const [issue] = result.issues;
  const path = v.getDotPath(issue);
  if (issue.expected === "never") throw new Error(`the key "${path}" is unknown`);
  throw new Error(path ? `${path}: ${issue.message}` : issue.message);
}

/** Puts `place` in front of the message of any error that `work` throws. */
function at<T>(place: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw new Error(`${place}: ${(error as Error).message}`, { cause: error });
  }
}
