import { createHash } from "node:crypto";
import type { OsString } from "@guestwire/linux";
import type { AfterExit } from "../lifecycle.ts";
import type { TreeLimits } from "../tree/tree.ts";

/** What a start asks for. process.proto says what each field means; an empty string asks for the default. */
export interface StartRequest {
  id: string;
  generatedId: boolean;
  willConfirm: boolean;
  instanceId: string;
  command: OsString;
  args: readonly OsString[];
  shellText: boolean;
  cwd: OsString;
  env: Readonly<Record<string, string>>;
  user: string;
  script: Uint8Array | undefined;
  scriptArgs: readonly string[];
  labels: Record<string, string>;
  timeoutMs: number | undefined;
  noTimeout: boolean;
  killGraceMs: number | undefined;
  /** Infinity is never. */
  abandonAfterMs: number | undefined;
  afterExit: AfterExit | undefined;
  mergeStderr: boolean;
  limits: TreeLimits;
  rlimits: Readonly<Record<string, { soft?: bigint; hard?: bigint }>>;
  io: CapturedIo | StreamedIo;
}

export interface CapturedIo {
  kind: "captured";
  stdin: Uint8Array;
  maxOutputBytes: number | undefined;
  truncate: boolean;
}

export interface StreamedIo {
  kind: "streamed";
  openStdin: boolean;
  /** Undefined starts it detached. */
  ownerKey: string | undefined;
  retainBytes: number | undefined;
  terminal: { cols: number; rows: number; term: string } | undefined;
}

export function terminalOf({ io }: StartRequest): StreamedIo["terminal"] {
  return io.kind === "streamed" ? io.terminal : undefined;
}

export function displayText(text: OsString): string {
  return typeof text === "string" ? text : Buffer.from(text).toString();
}

/** Covers what runs and nothing else, so that a retry may carry, say, what is left of a timeout. */
export function fingerprint(request: StartRequest): string {
  const { io, script } = request;
  const exact = (text: OsString): string => Buffer.from(text).toString("latin1");
  const stdin = io.kind === "captured" ? io.stdin : undefined;
  const fields = [
    [request.command, request.cwd, ...request.args].map(exact),
    Object.entries(request.env).sort(([a], [b]) => (a < b ? -1 : 1)),
    [request.user, request.scriptArgs, request.mergeStderr, terminalOf(request) !== undefined],
    [script?.length, stdin?.length],
  ];
  const hash = createHash("sha256").update(JSON.stringify(fields));
  if (script) hash.update(script);
  if (stdin?.length) hash.update(stdin);
  return hash.digest().toString("hex", 0, 16);
}
