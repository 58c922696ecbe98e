// Short ways to write the edits of a fault.
import type { Edit } from "../fault.ts";

/** A place in the example backend's source, given by text that occurs there once. */
interface Place {
  file: string;
  text: string;
}

export function before({ file, text }: Place, code: string): Edit {
  return { file, from: text, to: `${code}\n${text}` };
}

export function after({ file, text }: Place, code: string): Edit {
  return { file, from: text, to: `${text}${code}\n` };
}

export function replacing({ file, text }: Place, code: string): Edit {
  return { file, from: text, to: code };
}

/** Adds a package of Go's standard library to a file's imports. */
export function importing(file: string, name: string): Edit {
  return after({ file, text: "import (\n" }, `"${name}"`);
}
