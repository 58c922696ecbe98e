// Merges the environment variables of a request with those of its guest's entry, and decides which values are masked.
//
// There are two levels of masking. The values of `secretEnv`, and of an entry's `env`, are masked in everything that
// the /v1 routes show. The values of a request's `env` may or may not be secret, so they are masked only in what is
// stored. The values of `plainEnv`, and of `env` under a well-known name such as PATH, are never masked.
import { VMError } from "@guestwire/client";

type Values = Record<string, string>;

/** The three groups of variables, which both a request and a guest's entry can have. */
export interface Variables {
  env?: Values;
  secretEnv?: Values;
  plainEnv?: Values;
}

export interface MergedEnvironment {
  env: Values;
  /** The secrets that are masked in every answer of the /v1 routes. */
  maskedEverywhere: string[];
  /** The texts to mask in what is stored: `maskedEverywhere`, and the values of the request's `env`. */
  maskedWhenStored: string[];
}

/** Variables whose values are settings and never credentials. A test compares them with the list in docs/gateway.md. */
export const PLAIN_NAMES = new Set(
  `PATH HOME USER LOGNAME SHELL PWD TMPDIR HOSTNAME HOST PORT TZ LANG LANGUAGE TERM COLORTERM COLUMNS LINES EDITOR VISUAL
   PAGER DISPLAY CI DEBUG LOG_LEVEL NO_COLOR FORCE_COLOR DEBIAN_FRONTEND LD_LIBRARY_PATH CC CXX CFLAGS CXXFLAGS LDFLAGS
   MAKEFLAGS NODE_ENV NODE_PATH NODE_OPTIONS APP_ENV RAILS_ENV RACK_ENV PYTHONPATH PYTHONUNBUFFERED VIRTUAL_ENV GOPATH
   GOOS GOARCH CGO_ENABLED JAVA_HOME CARGO_HOME RUST_LOG RUST_BACKTRACE`.split(/\s+/),
);
const PLAIN_PATTERN = /^(LC_(ALL|CTYPE|COLLATE|MESSAGES|MONETARY|NUMERIC|TIME)|XDG_[A-Z]+_(HOME|DIRS?))$/;
/** A shorter value of a request's `env` is not masked. Masking "1" would only make the log unreadable. */
const MIN_GUESSED_SECRET_BYTES = 4;
const SWITCH_VALUE = /^(true|false)$/i;
/** Bounds the cost of masking, which searches every piece of output for every text. */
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

/** Whether no name is in more than one of the three groups, which would leave it unclear whether to mask its value. */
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
 * Returns the texts to search for. A program seldom prints a value exactly as it was given: a shell joins its lines and
 * trims them, and a terminal changes the line ends. So each line is masked separately and trimmed, both as it is and
 * with its inner runs of spaces collapsed.
 */
function textsToMask(values: string[]): string[] {
  const texts = values.flatMap((value) => {
    const lines = value.split(/[\r\n]+/).flatMap((line) => line.trim() || []);
    // A line such as "}" gives nothing away, and masking it would hide every brace in the output.
    const significant = lines.filter((line) => !/^[[\]{}(),;]+$/.test(line));
    return (significant.length > 0 ? significant : lines).flatMap((line) => [line, line.replace(/[ \t]+/g, " ")]);
  });
  return [...new Set(texts)];
}
