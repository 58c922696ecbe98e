// Stands in for the names that protobuf-es's registry imports. The library's own loop over each name's letters is the one
// function that gets hot during a start, and waking V8's optimising compiler for it costs 4 MiB of resident memory.
export { safeObjectProperty } from "@bufbuild/protobuf/reflect";

export function protoCamelCase(name: string): string {
  return name.replace(/_+(.?)/g, (_, letter) => letter.toUpperCase());
}
