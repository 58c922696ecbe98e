// Each trace in conformance/traces becomes a client case, named client/trace/FILE/NAME.
import acknowledging from "../../../traces/acknowledging.json" with { type: "json" };
import errors from "../../../traces/errors.json" with { type: "json" };
import input from "../../../traces/input.json" with { type: "json" };
import output from "../../../traces/output.json" with { type: "json" };
import owners from "../../../traces/owners.json" with { type: "json" };
import results from "../../../traces/results.json" with { type: "json" };
import starts from "../../../traces/starts.json" with { type: "json" };
import type { ClientCase } from "../context.ts";
import { parseTraces } from "./format.ts";
import { play } from "./player.ts";

const FILES = { starts, results, output, acknowledging, input, owners, errors };

export const traceCases: ClientCase[] = Object.entries(FILES).flatMap(([file, json]) =>
  parseTraces(`conformance/traces/${file}.json`, json).map((trace) => ({
    name: `client/trace/${file}/${trace.name}`,
    rules: trace.rules,
    run: (t) => play(t, trace),
  })),
);
