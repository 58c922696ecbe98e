import type { Context } from "../../case.ts";

/** Makes a folder inside the case's own the workspace, and fails unless programs then start in it. */
export async function useWorkspace(t: Context, workspace: string): Promise<void> {
  t.like("the answer of SetDefaults", await t.system.setDefaults({ workspace }), { defaults: { workspace } });
  const stdout = await t.run('cd "$1" && pwd -P', workspace);
  t.like("where a program starts", await t.exec({ command: "pwd", args: ["-P"] }), { stdout });
}

/**
 * Restores the default user, and only then the workspace, which a backend may give to that user. An empty value returns
 * to what the backend was started with, which is the closest to never having touched it.
 */
export async function putBack(t: Context): Promise<void> {
  for (const field of ["user", "workspace"] as const) {
    const before = t.info.defaults?.[field];
    if ((await t.system.info({})).defaults?.[field] === before) continue;
    const { defaults } = await t.system.setDefaults({ [field]: "" });
    if (defaults?.[field] !== before) await t.system.setDefaults({ [field]: before });
  }
}
