// The variables of a request and of its guest's entry: what the program gets, and which values are masked where.
import { VMError } from "@guestwire/client";

type Values = Record<string, string>;

/** What a request and a guest's entry can both have. */
export interface Variables {
  env?: Values;
  secretEnv?: Values;
  plainEnv?: Values;
}

export interface MergedEnvironment {
  env: Values;
  /** The texts to mask in all that the /v1 routes show. */
  maskedEverywhere: string[];
  /** The texts to mask in what is stored: those above, and those of the request's `env`. */
  maskedWhenStored: string[];
}

/** Names whose values are settings and never credentials. docs/gateway.md lists them. */
const PLAIN_NAMES = new Set(
  `PATH HOME USER LOGNAME SHELL PWD TMPDIR HOSTNAME HOST PORT TZ LANG LANGUAGE TERM COLORTERM COLUMNS LINES EDITOR VISUAL
   PAGER DISPLAY CI DEBUG LOG_LEVEL NO_COLOR FORCE_COLOR DEBIAN_FRONTEND LD_LIBRARY_PATH CC CXX CFLAGS CXXFLAGS LDFLAGS
   MAKEFLAGS NODE_ENV NODE_PATH NODE_OPTIONS APP_ENV RAILS_ENV RACK_ENV PYTHONPATH PYTHONUNBUFFERED VIRTUAL_ENV GOPATH
   GOOS GOARCH CGO_ENABLED JAVA_HOME CARGO_HOME RUST_LOG RUST_BACKTRACE`.split(/\s+/),
);
const PLAIN_PATTERN = /^(LC_(ALL|CTYPE|COLLATE|MESSAGES|MONETARY|NUMERIC|TIME)|XDG_[A-Z]+_(HOME|DIRS?))$/;
/** Nobody has said that a request's `env` is secret, and masking "1" or "true" would only make its log unreadable. */
const MIN_GUESSED_SECRET_BYTES = 4;
const SWITCH_VALUE = /^(true|false)$/i;
/** Each text is looked for in every piece of output. */
const MAX_MASKED_TEXTS = 10_000;

export function mergeEnvironment(entry: Variables, request: Variables): MergedEnvironment {
  const declared = [entry.secretEnv, request.secretEnv].flatMap((values) => Object.values(values ?? {}));
  const maskedEverywhere = textsToMask([...declared, ...withoutPlainNames(entry.env)]);
  const guessed = textsToMask(withoutPlainNames(request.env).filter(couldBeSecret));
  const maskedWhenStored = [...new Set([...maskedEverywhere, ...guessed])];
  if (maskedWhenStored.length > MAX_MASKED_TEXTS) {
    const message = `the variables have over ${MAX_MASKED_TEXTS} lines to mask: move those that are no secret to plainEnv`;
    throw new VMError("INVALID_ARGUMENT", message, { field: "env" });
  }
  return { env: { ...valuesOf(entry), ...valuesOf(request) }, maskedEverywhere, maskedWhenStored };
}

export function valuesOf({ env, secretEnv, plainEnv }: Variables): Values {
  return { ...env, ...plainEnv, ...secretEnv };
}

/** A name in two of the three groups would be both secret and plain. */
export function namesAreDistinct(variables: Variables): boolean {
  const { env = {}, secretEnv = {}, plainEnv = {} } = variables;
  return [env, secretEnv, plainEnv].flatMap(Object.keys).length === Object.keys(valuesOf(variables)).length;
}

function withoutPlainNames(values: Values = {}): string[] {
  const isPlain = (name: string): boolean => PLAIN_NAMES.has(name) || PLAIN_PATTERN.test(name);
  return Object.entries(values).flatMap(([name, value]) => (isPlain(name) ? [] : [value]));
}

function couldBeSecret(value: string): boolean {
  return Buffer.byteLength(value.trim()) >= MIN_GUESSED_SECRET_BYTES && !SWITCH_VALUE.test(value.trim());
}

/**
 * A program seldom prints a value as it was given: a shell joins its lines and drops the space around them, and a
 * terminal changes their ends. So each line is masked by itself, trimmed, also with its inner space squeezed.
 */
function textsToMask(values: string[]): string[] {
  const texts = values.flatMap((value) => {
    const lines = value.split(/[\r\n]+/).flatMap((line) => line.trim() || []);
    // A line such as "}" gives nothing away, and masking it would hide every brace in the output.
    const telling = lines.filter((line) => !/^[[\]{}(),;]+$/.test(line));
    return (telling.length > 0 ? telling : lines).flatMap((line) => [line, line.replace(/[ \t]+/g, " ")]);
  });
  return [...new Set(texts)];
}
