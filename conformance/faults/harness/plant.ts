// Builds the example backend with a fault in it. Go's overlay replaces files for one build, so the source stays as it is.
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buildExampleBackend, EXAMPLE_BACKEND_SOURCE } from "@guestwire/testing/peers";
import type { Fault } from "../fault.ts";

/** Gives the new text of each file that a fault changes, by the file's name. */
export async function editedSources({ name, edits }: Fault): Promise<Map<string, string>> {
  const sources = new Map<string, string>();
  for (const { file, from, to } of edits) {
    const parts = (sources.get(file) ?? (await readFile(join(EXAMPLE_BACKEND_SOURCE, file), "utf8"))).split(from);
    if (parts.length !== 2) {
      throw new Error(`a backend that ${name}: ${file} has ${parts.length - 1} matches, not one, of:\n${from}`);
    }
    sources.set(file, parts.join(to));
  }
  return sources;
}

/** Builds the backend with a fault, or with none, and removes it once `use` is done. */
export async function withBackend<T>(fault: Fault | undefined, use: (binary: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), "planted-fault-"));
  try {
    const replacements: Record<string, string> = {};
    for (const [file, text] of fault ? await editedSources(fault) : []) {
      replacements[join(EXAMPLE_BACKEND_SOURCE, file)] = join(folder, file);
      await writeFile(join(folder, file), text);
    }
    const [binary, overlay] = [join(folder, "backend"), join(folder, "overlay.json")];
    await writeFile(overlay, JSON.stringify({ Replace: replacements }));
    await buildExampleBackend(binary, overlay);
    return await use(binary);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
