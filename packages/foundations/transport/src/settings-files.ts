// Reads the files that the agent and the CLI take settings from. They hold secrets, so no message quotes a value.
import { readFileSync } from "node:fs";
import { ENV_NAME_PATTERN } from "@guestwire/protocol";
import { parse } from "dotenv";

/** The variables of a file in dotenv's format. A line that dotenv would skip or cut short is an error. */
export function readEnvFile(path: string): Record<string, string> {
  const lines = readText("env file", path).split(/\r\n?|\n/);
  const variables = new Map<string, string>();
  for (let index = 0; index < lines.length; index++) {
    let entry = lines[index] as string;
    if (/^\s*(#|$)/.test(entry)) continue;
    const place = `env file ${path}, line ${index + 1}`;
    if (!/^\s*(export\s+)?[^\s=]+\s*=/.test(entry)) throw new Error(`${place}: expected NAME=value`);
    if (/^[^=]*=\s*[\u201c-\u201e\u2018\u2019].*[\u201c\u201d\u2018\u2019]\s*$/.test(entry)) {
      throw new Error(`${place}: the value is in curly quotes: use straight ones`);
    }
    const quote = /^[^=]*=\s*(["'`])/.exec(entry)?.[1];
    if (quote !== undefined) {
      const closed = new RegExp(`^[^=]*=\\s*${quote}[^]*${quote}[ \\t]*(#.*)?$`);
      while (!closed.test(entry)) {
        if (++index === lines.length) throw new Error(`${place}: the value opens with ${quote} and must end with it`);
        entry += `\n${lines[index]}`;
      }
    } else if (/^[^=]*=[^#]*(?<!\s)#/.test(entry)) {
      throw new Error(`${place}: # may be part of the value or a comment: quote the value, or put a space before #`);
    }
    const [variable, ...others] = Object.entries(parse(entry));
    if (variable === undefined) throw new Error(`${place}: expected NAME=value`);
    if (others.length > 0) throw new Error(`${place}: the value opens with ${quote} and must end with it`);
    const [name, value] = variable;
    if (!ENV_NAME_PATTERN.test(name)) {
      throw new Error(`${place}: "${name}" is not a variable name: use letters, digits and _, and no digit first`);
    }
    variables.set(name, value);
  }
  return Object.fromEntries(variables);
}

/** Reads a file that holds a bearer token and nothing else. Surrounding white space is ignored. */
export function readTokenFile(path: string): string {
  const token = readText("token file", path).trim();
  const fault = tokenFault(token);
  if (fault !== undefined) throw new Error(`token file ${path} ${fault}: it must hold the token and nothing else`);
  return token;
}

function tokenFault(token: string): string | undefined {
  if (token === "") return "is empty";
  if (/[\r\n]/.test(token)) return "has more than one line";
  if (/^(export\s+)?[A-Z_]*TOKEN=[^=]/i.test(token)) return "sets a variable";
  if (/^(["']).*\1$/.test(token)) return "has quotes around its text";
  if (/\s/.test(token)) return "has a space in its text";
  if (/[^!-~]/.test(token)) return "has a character that is not printable ASCII";
  return undefined;
}

/** The file as UTF-8, without a byte-order mark. `kind` names it in messages. */
export function readText(kind: string, path: string): string {
  let text: string;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path));
  } catch (cause) {
    const reason = cause instanceof TypeError ? "it is not UTF-8 text: save it as UTF-8" : (cause as Error).message;
    throw new Error(`cannot read ${kind} ${path}: ${reason}`, { cause });
  }
  if (text.includes("\0")) throw new Error(`cannot read ${kind} ${path}: it has NUL bytes: save it as UTF-8`);
  return text;
}
