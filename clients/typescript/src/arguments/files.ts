import type { FileAttributes, Files, RangeOptions } from "../api/files.ts";
import type { FileOptions } from "../api/options.ts";
import {
  accepting,
  boolean,
  type Check,
  callback,
  checkedMethods,
  date,
  isTextOrBytes,
  listOf,
  type MethodChecks,
  number,
  type OptionChecks,
  options,
  required,
  signal,
  text,
  textOrBytes,
} from "./checks.ts";

/** The last parameter of a method. */
type OptionsOf<Name extends keyof Files> = NonNullable<
  Required<Parameters<Files[Name]>> extends [...unknown[], infer Last] ? Last : never
>;

const FILE: OptionChecks<FileOptions> = { user: text, signal };
const RANGE: OptionChecks<RangeOptions> = { ...FILE, offset: number, length: number };
const ATTRIBUTES: OptionChecks<FileAttributes> = { mode: number, modifiedAt: date };

const path = textOrBytes;
const globs: Check = (value, field) => (Array.isArray(value) ? listOf(text) : text)(value, field);
const content = accepting(
  "a string, a Uint8Array or a stream of them",
  (value) => isTextOrBytes(value) || Symbol.asyncIterator in Object(value) || "getReader" in Object(value),
);
const read = options<OptionsOf<"read">>({ ...RANGE, maxBytes: number });
const write = options<OptionsOf<"write">>({
  ...FILE,
  ...ATTRIBUTES,
  createParents: boolean,
  exclusive: boolean,
  sync: boolean,
  ifVersion: text,
  append: boolean,
});
const editOptions = options<OptionsOf<"edit">>({
  ...FILE,
  old: textOrBytes,
  new: textOrBytes,
  all: boolean,
  ifVersion: text,
});
const edit: Check = (value, field) => {
  required(editOptions)(value, field);
  for (const name of ["old", "new"] as const) textOrBytes((value as OptionsOf<"edit">)[name], name);
};
const COPY: OptionChecks<OptionsOf<"copyIn">> = { ...FILE, recursive: boolean, onProgress: callback };
const direction = accepting('"in" or "out"', (value) => value === "in" || value === "out");
const sync = options<OptionsOf<"sync">>({
  ...FILE,
  direction,
  gitignore: boolean,
  exclude: globs,
  delete: boolean,
  dryRun: boolean,
  checksum: boolean,
});

const METHODS: MethodChecks<Files> = {
  read: { path, options: read },
  readText: { path, options: options<OptionsOf<"readText">>({ ...RANGE, maxBytes: number, lossy: boolean }) },
  readStream: { path, options: options<OptionsOf<"readStream">>(RANGE) },
  write: { path, content, options: write },
  writeText: { path, text, options: write },
  stat: { path, options: options<OptionsOf<"stat">>({ ...FILE, follow: boolean }) },
  edit: { path, options: edit },
  exists: { path, options: options<OptionsOf<"exists">>({ ...FILE, follow: boolean }) },
  realpath: { path, options: options<OptionsOf<"realpath">>({ ...FILE, bytes: boolean }) },
  find: {
    path,
    options: options<OptionsOf<"find">>({
      ...FILE,
      glob: globs,
      exclude: globs,
      depth: number,
      type: text,
      pageSize: number,
    }),
  },
  glob: { pattern: text, options: options<OptionsOf<"glob">>({ ...FILE, bytes: boolean }) },
  list: { path, options: options<OptionsOf<"list">>(FILE) },
  entries: { path, options: options<OptionsOf<"entries">>({ ...FILE, pageSize: number }) },
  makeDirectory: {
    path,
    options: options<OptionsOf<"makeDirectory">>({ ...FILE, mode: number, createParents: boolean }),
  },
  makeSymlink: { path, target: path, options: options<OptionsOf<"makeSymlink">>(FILE) },
  setAttributes: {
    path,
    attributes: required(options<FileAttributes>(ATTRIBUTES)),
    options: options<OptionsOf<"setAttributes">>(FILE),
  },
  move: { path, destination: path, options: options<OptionsOf<"move">>({ ...FILE, exclusive: boolean }) },
  remove: { path, options: options<OptionsOf<"remove">>({ ...FILE, recursive: boolean, ignoreMissing: boolean }) },
  watch: { path, options: options<OptionsOf<"watch">>({ ...FILE, recursive: boolean, exclude: globs, cursor: text }) },
  expandHome: { path: text, options: options<OptionsOf<"expandHome">>(FILE) },
  sync: { source: text, destination: text, options: sync },
  keepInSync: { source: text, destination: text, options: sync },
  copyIn: { hostPath: text, guestPath: text, options: options(COPY) },
  copyOut: { guestPath: text, hostPath: text, options: options<OptionsOf<"copyOut">>({ ...COPY, glob: boolean }) },
};

export function checkedFiles(files: Files): Files {
  return checkedMethods(files, METHODS, ["readStream", "find", "entries", "keepInSync"]);
}
