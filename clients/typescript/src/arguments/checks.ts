// Runtime checks of the arguments of public methods, for callers that TypeScript has not checked. Without them, an
// option that is misspelt or has the wrong type would be ignored, and a program could run with no deadline, with no
// limit or as root. These checks cover names and types. The code that uses a value checks its range.
import { checkWellFormed } from "../convert/text.ts";
import { invalid, type VMError } from "../error.ts";
import { nearestName } from "./nearest-name.ts";

/** Throws `INVALID_ARGUMENT` for a wrong value. `field` is the value's name in the message. */
export type Check = (value: unknown, field: string) => void;

/** One check for each option. The compiler refuses a table that lacks an option, or has one too many. */
export type OptionChecks<Options> = { readonly [Name in keyof Required<Options>]: Check };

/** For each method of `Api`, a name and a check for each of its parameters. */
export type MethodChecks<Api> = {
  readonly [Name in keyof Api & string as Api[Name] extends (...args: never) => unknown ? Name : never]: Record<
    string,
    Check
  >;
};

export const number = accepting("a number", (value) => typeof value === "number");
export const boolean = accepting("true or false", (value) => typeof value === "boolean");
export const callback = accepting("a function", (value) => typeof value === "function");
export const date = accepting("a Date", (value) => value instanceof Date);
export const text = accepting("a string", (value) => typeof value === "string");
export const textOrBytes = accepting("a string or a Uint8Array", isTextOrBytes);
// Null is accepted, because `fetch` takes it to mean no signal.
export const signal = orNull(
  accepting("an AbortSignal", (value) => typeof (value as AbortSignal).addEventListener === "function"),
);

/** Builds a check that accepts the values for which `test` is true. A string must also be encodable as UTF-8. */
export function accepting(wanted: string, test: (value: NonNullable<unknown>) => boolean): Check {
  return (value, field) => {
    if (value === undefined || value === null || !test(value)) throw wrongType(field, value, wanted);
    if (typeof value === "string") checkWellFormed(field, value);
  };
}

export function isTextOrBytes(value: unknown): boolean {
  return typeof value === "string" || value instanceof Uint8Array;
}

export function orNull(check: Check): Check {
  return (value, field) => value === null || check(value, field);
}

export function listOf(check: Check): Check {
  return (value, field) => {
    if (!Array.isArray(value)) throw wrongType(field, value, "an array");
    for (let index = 0; index < value.length; index++) check(value[index], `${field}[${index}]`);
  };
}

/** Checks an object whose keys the caller chooses, such as `env`. */
export function mapOf(check: Check): Check {
  return (value, field) => {
    if (!isPlainObject(value)) throw wrongType(field, value, "a plain object");
    for (const [key, each] of Object.entries(value)) {
      checkWellFormed(`a name in ${field}`, key);
      if (each !== undefined) check(each, `${field}.${key}`);
    }
  };
}

/** Checks an object of options. Each option may be left out, and so may the whole object. */
export function options<Options>(checks: OptionChecks<Options>): Check {
  const byName = new Map<string, Check>(Object.entries(checks));
  return (value, field) => {
    if (value === undefined) return;
    if (!isPlainObject(value)) throw wrongType(field, value, "a plain object");
    const prefix = field === "options" ? "" : `${field}.`;
    for (const name in value) {
      if (value[name] === undefined) continue;
      const check = byName.get(name);
      if (!check) throw unknownOption(prefix, name, [...byName.keys()]);
      check(value[name], prefix + name);
    }
  };
}

/** Makes an object of options mandatory. */
export function required(check: Check): Check {
  return (value, field) => {
    if (value === undefined) throw wrongType(field, value, "a plain object");
    check(value, field);
  };
}

/**
 * Wraps each method of `target` so that its arguments are checked first. A failed check rejects the returned promise,
 * except in the methods listed in `synchronous`, which return no promise and so throw.
 */
export function checkedMethods<Api extends object>(
  target: Api,
  checks: MethodChecks<Api>,
  synchronous: readonly (keyof Api)[] = [],
): Pick<Api, keyof MethodChecks<Api> & keyof Api> {
  const methods = Object.entries<Record<string, Check>>(checks).map(([name, byName]) => {
    const method = (target[name as keyof Api] as (...args: unknown[]) => unknown).bind(target);
    const parameters = Object.entries(byName);
    const checked = (...args: unknown[]): unknown => {
      try {
        for (const [index, [field, check]] of parameters.entries()) check(args[index], field);
        if (isPlainObject(args[parameters.length])) throw surplusOptions(name, Object.keys(byName));
      } catch (error) {
        if (synchronous.includes(name as keyof Api)) throw error;
        return Promise.reject(error);
      }
      return method(...args.slice(0, parameters.length));
    };
    return [name, checked];
  });
  return Object.fromEntries(methods);
}

/** Rules out arrays, Maps and the like, whose entries would be silently ignored. */
function isPlainObject(value: unknown): value is Record<string, unknown> {
  return Object.prototype.toString.call(value) === "[object Object]";
}

// The value itself is left out of the message, since it may be a secret.
function wrongType(field: string, value: unknown, wanted: string): VMError {
  if (value === undefined) return invalid(field, `is missing: give ${wanted}`);
  const type = typeof value === "object" ? Object.prototype.toString.call(value).slice(8, -1) : typeof value;
  return invalid(field, `is ${value === null ? "null" : `of type ${type}`}: give ${wanted}`);
}

function unknownOption(prefix: string, name: string, known: string[]): VMError {
  if (known.length === 1) return invalid(prefix + name, `is not an option here. The only one is ${prefix}${known[0]}`);
  const nearest = prefix + nearestName(name, known);
  return invalid(prefix + name, `is not an option here. The nearest is ${nearest}, of: ${known.join(", ")}`);
}

function surplusOptions(method: string, parameters: string[]): VMError {
  return invalid("options", `came in an argument too many: call ${method}(${parameters.join(", ")})`);
}
