import type { MessageInitShape } from "@bufbuild/protobuf";
import { type Client, createClient } from "@connectrpc/connect";
import { type ExecResponse, type OpenSessionRequestSchema, SessionService } from "@guestwire/protocol";
import type { Context } from "../../case.ts";
import { casesIn } from "../../case.ts";
import { shellQuote } from "../../shell-quote.ts";
import { GATE } from "./programs.ts";
import { code } from "./records.ts";
import type { ExecFields } from "./ways.ts";

export interface OpenSession {
  name: string;
  shell: string;
  run(line: string, start?: ExecFields): Promise<ExecResponse>;
  /** The stdout of a line that must succeed. */
  output(line: string, start?: ExecFields): Promise<string>;
}

export const sessionCase = casesIn("sessions", ["sessions"]);

export const sessionsOf = (t: Context): Client<typeof SessionService> => createClient(SessionService, t.own.transport);
export const text = (bytes: Uint8Array): string => Buffer.from(bytes).toString();

/**
 * A path in the case's folder, as one word for a line. A faulty backend may lose a session's directory and run its
 * lines among its user's files, so no line writes to a relative path.
 */
export function pathIn(t: Context, name = ""): string {
  return shellQuote(name ? `${t.dir}/${name}` : t.dir);
}

/** Writes a line to the file "waiting", and then waits for `openGate`. It changes nothing in the session. */
export function atTheGate(t: Context): string {
  return `(cd ${pathIn(t)} && echo now > waiting && ${GATE})`;
}

/**
 * Opens a session that is closed when the case ends. By default it has a new name, starts in the case's folder, and
 * reads no login profile.
 */
export async function open(
  t: Context,
  request: Omit<MessageInitShape<typeof OpenSessionRequestSchema>, "$typeName"> = {},
): Promise<OpenSession> {
  const name = request.name ?? t.id();
  t.defer(() => sessionsOf(t).closeSession({ name }));
  const { session } = await sessionsOf(t).openSession({ name, cwd: t.dir, noLogin: true, ...request });
  const run: OpenSession["run"] = (line, start) => {
    const inSession = { background: start?.session?.background, name, line: Buffer.from(line) };
    return t.process.exec({ id: t.id(), ...start, session: inSession });
  };
  const output: OpenSession["output"] = async (line, start) => {
    const { record, stdout, stderr } = await run(line, start);
    t.like(`the line ${line}`, { exit: record?.exit, stderr: text(stderr) }, { exit: code(0), stderr: "" });
    return text(stdout);
  };
  return { name, shell: session?.shell ?? "", run, output };
}

/**
 * Runs `check` in a session of the default shell. If that is bash, it runs `check` again with /bin/sh, whose state a
 * backend must save in a different way.
 */
export async function inEachShell(
  t: Context,
  check: (session: OpenSession) => Promise<void>,
  env: Record<string, string> = {},
): Promise<void> {
  const first = await open(t, { env });
  await check(first);
  if (first.shell.endsWith("bash")) await check(await open(t, { env, shell: "/bin/sh" }));
}
