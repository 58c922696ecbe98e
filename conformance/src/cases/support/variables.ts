import type { Context } from "../../case.ts";
import type { Start } from "./reader.ts";
import type { Outcome } from "./ways.ts";
import { execute } from "./ways.ts";

/** Prints its variables as the backend passed them. A shell would add its own. */
export const SHOW_ENVIRONMENT = { command: "cat", args: ["/proc/self/environ"], cwd: "/" };

/** Reads the output of SHOW_ENVIRONMENT. No name may come twice, since programs disagree on which value counts. */
export function variablesIn(t: Context, { stdout }: Outcome): Record<string, string> {
  const variables = [...String(stdout).matchAll(/([^=\0]+)=([^\0]*)\0/g)].map(([, name, value]) => [name, value]);
  const names = variables.map(([name]) => name);
  const repeated = names.filter((name, index) => names.indexOf(name) !== index);
  t.equal("the variables that the program was given twice", repeated, []);
  return Object.fromEntries(variables);
}

/** The variables that a program is started with. */
export async function environment(
  t: Context,
  fields: Pick<Start, "id" | "env" | "user">,
): Promise<Record<string, string>> {
  return variablesIn(t, await execute(t, { ...SHOW_ENVIRONMENT, ...fields }));
}
