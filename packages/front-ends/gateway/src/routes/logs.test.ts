import { expect, test } from "vitest";
import { numbers, sh, sharedGateway } from "../../fixtures/gateway.ts";

const t = sharedGateway(["--log-bytes", "512K"]);
const get = async (id, route, query = {}) =>
  (await t.gateway.call("GET", `/v1/execs/${id}/log${route}?${new URLSearchParams(query)}`)).body;
const textOf = (line) => (line.missingBytes ? `<${line.missingBytes}>` : line.spans.map(({ text }) => text).join(""));

async function finished(line, request = {}) {
  const id = await t.gateway.run({ argv: sh(line), ...request });
  await t.gateway.log(id);
  return id;
}

async function bothWays(id) {
  const [forwards, backwards] = [[], []];
  let page = { end: 0, logEnd: 1 };
  while (page.end < page.logEnd) {
    page = await get(id, "/lines", { from: page.end });
    forwards.push(...page.lines.map(textOf));
  }
  for (page = { start: 2 ** 50 }; page.start > 0; ) {
    page = await get(id, "/lines", { before: page.start });
    backwards.unshift(...page.lines.map(textOf));
  }
  return [forwards, backwards];
}

test("paging gives every line once in either direction, and marks what is no longer kept", async () => {
  const id = await finished("seq -f '%099.0f' 6000");
  const whole = numbers(6000).replace(/\d+/g, (number) => number.padStart(99, "0"));
  const [missing, kept] = [whole.length - 512 * 1024, whole.slice(-512 * 1024)];
  for (const lines of await bothWays(id)) expect(lines).toEqual([`<${missing}>`, ...kept.trimEnd().split("\n")]);
  expect(await get(id, "")).toBe(`\n[guestwire: ${missing} bytes of output are no longer kept]\n${kept}`);
});

test("a very long line is cut between characters and escapes, and a match across the cut is found", async () => {
  const id = await finished(String.raw`printf 'é\033[31m€%.0s' $(seq 20000)`);
  for (const lines of await bothWays(id)) expect(lines.join("")).toBe("é€".repeat(20_000));
  const plain = await finished("printf '%065530d' 0; printf needle-across; printf '%065530d' 0");
  expect((await get(plain, "/search", { text: "needle-across" })).line).toMatchObject({ sequence: 0 });
  expect((await get(plain, "/search", { text: "needle-across", before: 2 ** 50 })).line).not.toBeNull();
});

test("a search finds what is shown, line by line in either direction", async () => {
  const id = await finished(
    String.raw`printf 'Érror error\nhidden\rshown!\n\033[1mÉR\033[mROR\r\n'; seq 30000; echo érror`,
  );
  const find = async (query) => (await get(id, "/search", { text: "érror", ...query })).line;
  const first = await find({});
  const second = await find({ from: first.sequence + 1 });
  const third = await find({ from: second.sequence + 1 });
  expect([first, second, third].map(textOf)).toEqual(["Érror error", "ÉRROR", "érror"]);
  expect(await find({ before: third.sequence })).toEqual(second);
  expect(await find({ from: second.sequence })).toEqual(second);
  expect(await find({ text: " error", from: 1 })).toBeNull();
  for (const query of [{ from: third.sequence + 1 }, { before: 0 }, { text: "hidden" }])
    expect(await find(query)).toBeNull();
  expect(await get(id, "/search", { text: "a", from: 0, before: 1 })).toMatchObject({ code: "INVALID_ARGUMENT" });
});

test("a download is masked, may be of one stream, and has a link that works once without the token", async () => {
  const id = await finished("echo out $KEY; echo err >&2", { env: { KEY: "hunter2!" } });
  expect(await get(id, "", { stream: "stderr" })).toBe("err\n");
  expect(await get(id, "/search", { text: "hunter" })).toEqual({ line: null });
  const { path } = (await t.gateway.call("POST", `/v1/execs/${id}/log/link?stream=stdout`)).body;
  const response = await fetch(t.gateway.url + path);
  expect(response.headers.get("content-disposition")).toBe(`attachment; filename="box-${id}.log"`);
  expect(await response.text()).toBe("out ********\n");
  expect((await fetch(t.gateway.url + path)).status).toBe(404);
});
