import type { Context } from "../../case.ts";

/** Makes a folder inside the case's own the workspace, and fails unless programs then start in it. */
export async function useWorkspace(t: Context, workspace: string): Promise<void> {
  t.like("the answer of SetDefaults", await t.system.setDefaults({ workspace }), { defaults: { workspace } });
  const stdout = await t.run('cd "$1" && pwd -P', workspace);
  t.like("where a program starts", await t.exec({ command: "pwd", args: ["-P"] }), { stdout });
}

/**
 * Restores the defaults that a case changed. The user comes first, because a backend may give the workspace to that
 * user. It tries an empty value first, which returns to the backend's start-up setting.
 */
export async function restoreDefaults(t: Context): Promise<void> {
  for (const field of ["user", "workspace"] as const) {
    const before = t.info.defaults?.[field];
    if ((await t.system.info({})).defaults?.[field] === before) continue;
    const { defaults } = await t.system.setDefaults({ [field]: "" });
    if (defaults?.[field] !== before) await t.system.setDefaults({ [field]: before });
  }
}
