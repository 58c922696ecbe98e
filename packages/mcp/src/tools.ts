import { VMError } from "@guestwire/client";
import type { CallToolResult, McpServer, ToolAnnotations } from "@modelcontextprotocol/server";
import * as z from "zod";
import type { Guests } from "./guests.ts";

const INPUT_NAMES = new Map(Object.entries({ args: "command", command: "shell", timeoutMs: "timeout_sec" }));

export interface ToolSpec<Input extends z.ZodRawShape, Output extends z.ZodRawShape> {
  description: string;
  input: Input;
  output: Output;
  annotations?: ToolAnnotations;
}

export interface Answer<Fields> {
  /** What a model reads. */
  text: string;
  fields: Fields;
  failed?: boolean;
}

/** Registers tools that all answer, and fail, in one way. */
export class Tools {
  /** The input that picks a guest. */
  readonly name: z.ZodOptional<z.ZodString>;

  constructor(
    private readonly server: McpServer,
    readonly guests: Guests,
    private readonly calls: Set<Promise<unknown>>,
    readonly maxOutputBytes: number,
  ) {
    const { names } = guests;
    this.name = z
      .string()
      .optional()
      .describe(`The guest: ${names.join(", ")}.${names.length === 1 ? " It is the default." : ""}`);
  }

  add<Input extends z.ZodRawShape, Output extends z.ZodRawShape>(
    name: string,
    { description, input, output, annotations }: ToolSpec<Input, Output>,
    run: (input: z.output<z.ZodObject<Input>>, signal: AbortSignal) => Promise<Answer<z.output<z.ZodObject<Output>>>>,
  ): void {
    const answer = async (given: unknown, signal: AbortSignal): Promise<CallToolResult> => {
      try {
        checkWellFormed(given as Record<string, unknown>);
        const { text, fields, failed } = await run(given as Parameters<typeof run>[0], signal);
        return { content: [{ type: "text", text }], structuredContent: fields, isError: failed ?? false };
      } catch (error) {
        if (!(error instanceof VMError)) throw error;
        return { content: [{ type: "text", text: `${error.code}: ${inInputNames(error)}` }], isError: true };
      }
    };
    // Strict, so that a misspelled `timeout_sec` is an error and not the default.
    const [inputSchema, outputSchema] = [z.strictObject(input), z.object(output)] as [z.ZodObject, z.ZodObject];
    this.server.registerTool(name, { description, inputSchema, outputSchema, annotations }, (given, context) => {
      const call = answer(given, context.mcpReq.signal).finally(() => this.calls.delete(call));
      this.calls.add(call);
      return call;
    });
  }
}

/** The client's errors begin with the name of its option, where a model knows only the tool's input. */
function inInputNames({ message, detail }: VMError): string {
  return detail.field ? message.replace(/^\S+/, (option) => INPUT_NAMES.get(option) ?? option) : message;
}

/** JSON can spell half of a surrogate pair, which has no UTF-8 form and would reach the guest as U+FFFD. */
function checkWellFormed(input: Record<string, unknown>): void {
  for (const [name, value] of Object.entries(input)) {
    if (typeof value === "string" && /\p{Surrogate}/u.test(value))
      throw badInput(`${name} holds a lone surrogate, which is not text`);
  }
}

export function badInput(message: string): VMError {
  return new VMError("INVALID_ARGUMENT", message);
}
