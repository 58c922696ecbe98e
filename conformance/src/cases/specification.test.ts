import { readFileSync } from "node:fs";
import { CAPABILITIES, DEFAULT_LIMITS, errorCodes, RPC_STATUS } from "@guestwire/protocol";
import { expect, test } from "vitest";
import { clientCases } from "../client/index.ts";
import { cases } from "./index.ts";

const page = (name) => readFileSync(new URL(`../../../docs/${name}.md`, import.meta.url), "utf8");
const specification = page("specification");
const rules = [...specification.matchAll(/^- \*\*(\d+\.\d+)\*\*/gm)].map(([, number]) => number);

/** Finds the table rows that begin with a name in backticks, and returns that name and the next cell for each. */
const rows = (text) => [...text.matchAll(/^\| `([\w.-]+)` +\| ([^|]*?) +\|/gm)].map(([, name, cell]) => [name, cell]);
const section = (text, title) => text.split(/^## /m).find((part) => part.startsWith(title));

test("rules are numbered in order within their sections", () => {
  const wanted = [...specification.matchAll(/^## (\d+)\. (.*)/gm)].flatMap(([, number, title]) =>
    section(specification, `${number}. ${title}`)
      .match(/^- /gm)
      .map((_, index) => `${number}.${index + 1}`),
  );
  expect(wanted.length).toBeGreaterThan(0);
  expect(rules).toEqual(wanted);
});

test("every rule has a case", () => {
  const checked = new Set([...cases, ...clientCases].flatMap((subject) => subject.rules));
  expect(rules.filter((rule) => !checked.has(rule))).toEqual([]);
});

test("every case names rules, and only real ones", () => {
  const wrong = cases.filter((subject) => subject.rules.length === 0 || subject.rules.some((r) => !rules.includes(r)));
  expect(wrong.map(({ name }) => name)).toEqual([]);
});

test("a case of a rule that came with a later revision spares an earlier backend", () => {
  const marked = [...specification.matchAll(/^- \*\*(\d+\.\d+)\*\* (?:\[[\w.]+\] )?\[revision (\d+)\]/gm)];
  expect(marked.length).toBeGreaterThan(0);
  const tooEarly = marked.flatMap(([, rule, since]) =>
    cases.filter(({ rules, revision = 0 }) => rules[0] === rule && revision < Number(since)),
  );
  expect(tooEarly.map(({ name }) => name)).toEqual([]);
});

test("case names are distinct paths", () => {
  const names = cases.map(({ name }) => name);
  expect(names.filter((name, index) => names.indexOf(name) !== index || !/^[a-z-]+\/[a-z0-9-]+$/.test(name))).toEqual(
    [],
  );
});

test("the specification lists every capability", () => {
  expect(rows(section(specification, "1. ")).map(([name]) => name)).toEqual(CAPABILITIES);
});

test("the specification gives every error its RPC status", () => {
  const wanted = Object.entries(RPC_STATUS).map(([code, status]) => [code, `\`${status}\``]);
  expect(rows(section(specification, "2. "))).toEqual(wanted);
});

test("errors.md explains every code", () => {
  expect(rows(section(page("errors"), "Codes")).map(([code]) => code)).toEqual(errorCodes.all);
});

test("limits.md gives every limit its real default", () => {
  const units = { KiB: 2 ** 10, MiB: 2 ** 20, s: 1000, min: 60_000, h: 3_600_000 };
  const stated = rows(page("limits")).flatMap(([name, cell]) => {
    const [, digits, unit] = /^([\d,]+)(?: (\w+))?$/.exec(cell) ?? [];
    const key = name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
    return digits ? [[key, Number(digits.replaceAll(",", "")) * (units[unit] ?? 1)]] : [];
  });
  expect(Object.fromEntries(stated)).toEqual(DEFAULT_LIMITS);
});
