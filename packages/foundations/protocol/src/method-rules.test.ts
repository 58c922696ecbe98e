import { getOption } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { CAPABILITIES } from "./capabilities.ts";
import { rulesOf } from "./method-rules.ts";
import * as schema from "./schema.ts";

const methods = Object.values(schema).flatMap((value) => (value.kind === "service" ? value.methods : []));
const namesOf = (chosen) => methods.filter(chosen).map(({ name }) => name);

/** Whether a message has a field at this path of names. A "*" in the path matches any field. */
function hasField(message, [name, ...rest]) {
  const fields = message.fields.filter((field) => name === "*" || field.name === name);
  return fields.some((field) => rest.length === 0 || (field.message && hasField(field.message, rest)));
}

test("every method but Info names a known capability", () => {
  expect(namesOf((method) => !CAPABILITIES.includes(rulesOf(method).capability))).toEqual(["Info"]);
});

test("every method says whether it may be repeated", () => {
  expect(namesOf((method) => getOption(method, schema.repeat) === schema.Repeat.UNSPECIFIED)).toEqual([]);
  expect(namesOf((method) => !rulesOf(method).repeatable).sort()).toEqual(["Dial", "Shutdown"]);
});

test("a method that needs a key to be repeated names a field of its request", () => {
  const needsKey = (method) => getOption(method, schema.repeat) === schema.Repeat.WITH_KEY;
  const hasKey = (method) => hasField(method.input, getOption(method, schema.repeat_key).split("."));
  expect(namesOf(hasKey)).toEqual(namesOf(needsKey));
  expect(namesOf(hasKey)).toContain("Exec");
});
