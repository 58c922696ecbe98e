// Copies the constants of a C header to a TypeScript module, so that the header is their only source. It reads these
// forms, and throws on a #define, an enum member or a struct field that it does not understand:
//
//   #define NAME 1, or (-1), or "text"     export const NAME = 1
//   #define NAME(X) X(a) X(b)              export const NAME = ["a", "b"]
//   enum kind { A_B = 1, KIND_C };         export const KIND = { aB: 1, c: 2 }
//   typedef struct { int a, b; } pair_t;   export const PAIR_FIELD = { a: 0, b: 1 }
//
// All fields of a struct must have one type, so that a field's index is its position in a typed array.
// With --check, this writes nothing and fails unless the modules are current.
import { readFileSync } from "node:fs";
import { writeOrCheck } from "./write-or-check.ts";

/** Each header, and the module that is generated from it. */
const MODULES = {
  "agent/init/shared.h": "packages/foundations/protocol/src/init/gen/shared.ts",
  "agent/keeper/protocol.h": "agent/src/keeper/gen/protocol.ts",
  "packages/foundations/linux/native/shared.h": "packages/foundations/linux/src/gen/addon.ts",
};

type Constant = [name: string, value: unknown];

writeOrCheck(Object.fromEntries(Object.entries(MODULES).map(([header, path]) => [path, moduleFor(header)])));

function moduleFor(header: string): string {
  const code = readFileSync(header, "utf8")
    .replace(/("[^"\n]*")|\/\/.*/g, "$1")
    .replaceAll("\\\n", " ");
  const exports = [...defines(code), ...enums(code), ...structs(code)].map(
    ([name, value]) => `export const ${name} = ${JSON.stringify(value, null, 2)} as const;`,
  );
  return [`// @generated from ${header}, which explains each name, by "npm run generate".`, ...exports].join("\n");
}

function defines(code: string): Constant[] {
  return [...code.matchAll(/^#define (\w+)(\(.*?\))? +(\S.*)$/gm)].map(([, name = "", parameters, body = ""]) => [
    name,
    parameters ? body.match(/(?<=\()\w+(?=\))/g) : JSON.parse(body.replace(/^\((.*)\)\s*$/, "$1")),
  ]);
}

function enums(code: string): Constant[] {
  return [...code.matchAll(/^enum (\w+) \{(.*?)\};/gms)].map(([, tag = "", body = ""]) => {
    const name = tag.toUpperCase();
    const members: Record<string, number> = {};
    let next = 0;
    for (const member of listItems(body, ",")) {
      const [, identifier = "", value] = parse(member, /^(\w+)(?: = (\d+))?$/);
      if (value) next = Number(value);
      members[camelCase(identifier.replace(new RegExp(`^${name}_`), ""))] = next++;
    }
    return [name, members];
  });
}

function structs(code: string): Constant[] {
  return [...code.matchAll(/^typedef struct \{(.*?)\} (\w+)_t;/gms)].map(([, body = "", name = ""]) => {
    const declarations = listItems(body, ";").map((text) => parse(text, /^((?:volatile )?\w+) (\w+(?:, \w+)*)$/));
    if (new Set(declarations.map(([, type]) => type)).size > 1)
      throw new Error(`${name}_t has fields of several types`);
    const fields = declarations.flatMap(([, , names = ""]) => listItems(names, ","));
    return [`${name.toUpperCase()}_FIELD`, Object.fromEntries(fields.map((field, index) => [camelCase(field), index]))];
  });
}

function listItems(text: string, separator: string): string[] {
  return text.split(separator).flatMap((item) => item.trim() || []);
}

function parse(text: string, form: RegExp): RegExpExecArray {
  const match = form.exec(text);
  if (!match) throw new Error(`cannot copy "${text}" to TypeScript: it must match ${form}`);
  return match;
}

function camelCase(name: string): string {
  return name.toLowerCase().replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
}
