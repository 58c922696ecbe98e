import type { Context } from "../../case.ts";

export const newName = (t: Context): string => `web.${t.id()}`;

/** The id of the execution that Get finds by an id or a name. */
export const idOf = async (t: Context, text: string): Promise<string | undefined> =>
  (await t.process.get({ id: text, orName: true })).record?.id;
