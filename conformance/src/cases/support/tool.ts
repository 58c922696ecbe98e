import type { Context } from "../../case.ts";
import { COUNT } from "./programs.ts";

/** A script that makes the program bin/tool, which prints "tool" and its arguments. */
export const TOOL = `mkdir bin; printf '#!/bin/sh\\necho tool "$@"\\n' > bin/tool; chmod 755 bin/tool`;

/** Makes a program in the case's folder whose runs `runs` counts, whatever directory it is started in. */
export async function makeCounter(t: Context, name: string): Promise<void> {
  await t.run(`printf '%s\\n' "$2" "$3" > "$1"; chmod 755 "$1"`, name, "#!/bin/sh", `cd "\${0%/*}" && ${COUNT}`);
}
