import * as v from "valibot";

/** The schema of an object whose values are all strings. `v.record` would leave out keys such as "constructor". */
export function stringMap(): v.GenericSchema<Record<string, string>> {
  return v.custom<Record<string, string>>(
    (value) =>
      typeof value === "object" && value !== null && Object.values(value).every((each) => typeof each === "string"),
  );
}
