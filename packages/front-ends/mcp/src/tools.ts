import { VMError } from "@guestwire/client";
import type { CallToolResult, McpServer, ToolAnnotations } from "@modelcontextprotocol/server";
import * as z from "zod";
import { type Answer, spareBytes, toErrorResult, toResult } from "./answer.ts";
import { Call } from "./call.ts";
import type { Guests } from "./guests.ts";

/** Maps the names of the client's options to the names of the tools' inputs. */
const INPUT_NAMES = new Map(
  Object.entries({ args: "command", command: "shell", timeoutMs: "timeout_sec", name: "command_name" }),
);

/** MCP's annotations for each kind of tool. A command can reach the network ("open world"), and a file call cannot. */
const EFFECTS = {
  reads: { readOnlyHint: true, destructiveHint: false, idempotentHint: true, openWorldHint: false },
  overwrites: { readOnlyHint: false, destructiveHint: true, idempotentHint: true, openWorldHint: false },
  changes: { readOnlyHint: false, destructiveHint: true, idempotentHint: false, openWorldHint: false },
  anything: { readOnlyHint: false, destructiveHint: true, idempotentHint: false, openWorldHint: true },
} satisfies Record<string, ToolAnnotations>;

export interface ToolSettings {
  /** The most that one answer takes, as JSON. */
  maxOutputBytes: number;
  /** How long a tool waits before it answers with what it has. */
  answerWithinMs: number;
  /** The user for commands and file calls. Default: each guest's default user. */
  user: string | undefined;
}

export interface ToolSpec<Input extends z.ZodRawShape, Output extends z.ZodRawShape> {
  title: string;
  description: string;
  effect: keyof typeof EFFECTS;
  input: Input;
  output: Output;
}

export type Shaped<Shape extends z.ZodRawShape> = z.output<z.ZodObject<Shape>>;

/** Registers tools, and gives them all the same input checks, deadlines, size limit and form of errors. */
export class Tools {
  /** The schema of the tool input that selects a guest. */
  readonly name: z.ZodOptional<z.ZodString>;

  constructor(
    private readonly server: McpServer,
    readonly guests: Guests,
    private readonly unfinished: Set<Promise<unknown>>,
    readonly settings: ToolSettings,
  ) {
    const { names } = guests;
    this.name = z
      .string()
      .optional()
      .describe(`The guest: ${names.join(", ")}.${names.length === 1 ? " It is the default." : ""}`);
  }

  add<Input extends z.ZodRawShape, Output extends z.ZodRawShape>(
    name: string,
    { title, description, effect, input, output }: ToolSpec<Input, Output>,
    run: (input: Shaped<Input>, call: Call) => Promise<Answer<Shaped<Output>>>,
  ): void {
    const { maxOutputBytes, answerWithinMs } = this.settings;
    const respond = async (given: unknown, call: Call): Promise<CallToolResult> => {
      try {
        checkWellFormed(given as Record<string, unknown>);
        const answer = (await call.supervise(this.finishBeforeClosing(run(given as Shaped<Input>, call)))) as Answer;
        if (spareBytes(answer, maxOutputBytes) >= 0) return toResult(answer);
        return toErrorResult(`The call was made, but its answer passes --max-output: ${answer.text}`, maxOutputBytes);
      } catch (error) {
        if (!(error instanceof VMError)) throw error;
        return toErrorResult(`${error.code}: ${inInputNames(error)}`, maxOutputBytes);
      }
    };
    // Strict, so that a misspelled `timeout_sec` is an error and not the default.
    const [inputSchema, outputSchema] = [z.strictObject(input), z.object(output)] as [z.ZodObject, z.ZodObject];
    const annotations = { title, ...EFFECTS[effect] };
    this.server.registerTool(name, { title, description, inputSchema, outputSchema, annotations }, (given, context) =>
      respond(given, new Call(context.mcpReq, answerWithinMs)),
    );
  }

  /** Makes the server wait for this work before it disconnects from the guests, if the host leaves meanwhile. */
  finishBeforeClosing<T>(work: Promise<T>): Promise<T> {
    const forget = (): boolean => this.unfinished.delete(work);
    this.unfinished.add(work);
    work.then(forget, forget);
    return work;
  }
}

/**
 * The client's errors begin with the name of an option. This replaces it with the name of the input, which a model
 * knows.
 */
function inInputNames({ message, detail }: VMError): string {
  return detail.field ? message.replace(/^\S+/, (option) => INPUT_NAMES.get(option) ?? option) : message;
}

/** JSON can spell half of a surrogate pair, which has no UTF-8 form and would reach the guest as U+FFFD. */
function checkWellFormed(input: Record<string, unknown>): void {
  for (const [name, value] of Object.entries(input)) {
    const texts = typeof value === "object" && value !== null ? Object.values(value) : [value];
    if (texts.some((text) => typeof text === "string" && /\p{Surrogate}/u.test(text)))
      throw badInput(`${name} holds a lone surrogate, which is not text`);
  }
}

export function badInput(message: string): VMError {
  return new VMError("INVALID_ARGUMENT", message);
}

export function hasCode(error: unknown, ...codes: VMError["code"][]): error is VMError {
  return error instanceof VMError && codes.includes(error.code);
}
