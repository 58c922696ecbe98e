import { createHash, type Hash, hash } from "node:crypto";
import type { OsString } from "@guestwire/linux";
import type { NamedRlimits } from "../../defaults.ts";
import type { AfterExit } from "../run/lifecycle.ts";
import type { TreeLimits } from "../tree/tree.ts";

const PLAIN_TEXT = /^[ !#-[\]-~]*$/;
const HASH_PIECE_BYTES = 16 * 1024;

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
  /** Infinity means never. */
  abandonAfterMs: number | undefined;
  afterExit: AfterExit | undefined;
  mergeStderr: boolean;
  limits: TreeLimits;
  rlimits: NamedRlimits;
  io: CapturedIo | StreamedIo;
  name: string;
  session: SessionLine | undefined;
  /** Shell code to store in the start's private file. Only `Sessions.prepare` sets it. */
  sessionCode?: Uint8Array;
}

export interface SessionLine {
  name: string;
  /** The line's shell text. If it is undefined, the session runs the start's command and arguments instead. */
  line: Uint8Array | undefined;
  background: boolean;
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
  /** Undefined starts the execution detached. */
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

/**
 * A hash that tells a repeated start from another command. It covers only what runs, so a retry may differ in other
 * fields, for example by carrying the remainder of a timeout.
 *
 * Fingerprints are stored, so the hashed text must never change. It is one JSON array, then the name and the session if
 * there are any, and then the script and the input.
 */
export function fingerprint(request: StartRequest): string {
  const { io, script } = request;
  const stdin = io.kind === "captured" ? io.stdin : undefined;
  let long: Hash | undefined;
  // The JSON is hashed in pieces, since in one piece it can be six times as large as the request.
  let json = "";
  const add = (piece: string): void => {
    json += piece;
    if (json.length < HASH_PIECE_BYTES) return;
    long = (long ?? createHash("sha256")).update(json);
    json = "";
  };
  const addExact = (before: string, text: OsString): void => {
    // Plain ASCII needs neither escaping nor conversion to bytes.
    if (typeof text === "string" && PLAIN_TEXT.test(text)) {
      add(`${before}"${text}"`);
      return;
    }
    const bytes = Buffer.from(text);
    add(`${before}"`);
    for (let at = 0; at < bytes.length; at += HASH_PIECE_BYTES)
      add(JSON.stringify(bytes.toString("latin1", at, at + HASH_PIECE_BYTES)).slice(1, -1));
    add('"');
  };
  const addList = (before: string, items: readonly unknown[]): void => {
    add(`${before}[`);
    for (const [index, item] of items.entries()) add((index > 0 ? "," : "") + JSON.stringify(item));
    add("]");
  };

  addExact("[[", request.command);
  addExact(",", request.cwd);
  for (const arg of request.args) addExact(",", arg);
  addList(
    "],",
    Object.entries(request.env).sort(([a], [b]) => (a < b ? -1 : 1)),
  );
  addList(`,[${JSON.stringify(request.user)},`, request.scriptArgs);
  add(
    `,${request.mergeStderr},${terminalOf(request) !== undefined}],${JSON.stringify([script?.length, stdin?.length])}]`,
  );
  const { name, session } = request;
  if (name) add(JSON.stringify({ name }));
  if (session) add(JSON.stringify([session.name, session.background]));
  if (session?.line) addExact("", session.line);
  // One call is faster than a Hash object.
  if (!long && !script && !stdin?.length) return hash("sha256", json, "buffer").toString("hex", 0, 16);
  long = (long ?? createHash("sha256")).update(json);
  if (script) long.update(script);
  if (stdin?.length) long.update(stdin);
  return long.digest().toString("hex", 0, 16);
}
