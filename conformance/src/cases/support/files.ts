import { createHash } from "node:crypto";
import { type Client, createClient } from "@connectrpc/connect";
import { FileService } from "@guestwire/protocol";
import type { Connection } from "../../backend/connection.ts";
import type { Case, Context } from "../../case.ts";

export type FileClient = Client<typeof FileService>;

/** A case of FileService. `at` gives the absolute path of a name in the case's folder. */
export function fileCase(
  name: string,
  rules: string[],
  run: (t: Context, files: FileClient, at: (name: string) => string) => Promise<void>,
  needs: Case["needs"] = [],
): Case {
  return {
    name: `files/${name}`,
    rules,
    needs: ["files", ...needs],
    run: (t) => run(t, filesOn(t.own), (part) => `${t.dir}/${part}`),
  };
}

export function filesOn({ transport }: Connection): FileClient {
  return createClient(FileService, transport);
}

/** Checks a file's content with a shell command, so that the check does not rely on FileService. */
export async function expectContent(t: Context, name: string, wanted: Uint8Array | string): Promise<void> {
  const hash = (await t.run('sha256sum < "$1"', name)).slice(0, 64);
  t.equal(`the SHA-256 of ${name}`, hash, createHash("sha256").update(wanted).digest("hex"));
}

export async function expectNames(t: Context, ...wanted: string[]): Promise<void> {
  t.equal("the names in the folder", (await t.run("ls -A")).split("\n").filter(Boolean).sort(), wanted);
}

export async function joinData(messages: AsyncIterable<{ data: Uint8Array }>): Promise<Buffer> {
  const parts: Uint8Array[] = [];
  for await (const { data } of messages) parts.push(data);
  return Buffer.concat(parts);
}
