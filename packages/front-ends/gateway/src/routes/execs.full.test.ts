import { expect, test } from "vitest";
import { EXECUTIONS, gatewayWithHistory } from "../../fixtures/history.ts";

const t = gatewayWithHistory();
const list = async (query) => (await t.gateway.call("GET", `/v1/execs?${query}`)).body;

async function jobsOf(query) {
  const jobs = [];
  for (let page = await list(query); ; page = await list(`${query}&before=${page.next}`)) {
    jobs.push(...page.execs.map(({ labels }) => Number(labels.job)));
    if (page.next === null) return jobs;
  }
}

test.for([
  ["limit=1000", () => true],
  ["guest=runner-7", (job) => job % 100 === 7],
  ["outcome=failed", (job) => job % 97 === 0],
  ["exitCode=2&guest=runner-7", (job) => job % 97 === 0 && job % 100 === 7],
  ["command=SHARD=99", (job) => String(job).startsWith("99")],
  ["label=job=0", (job) => job === 0],
  ["outcome=running", () => false],
])("among 100,000 executions, paging through %s gives each match once", async ([query, matches]) => {
  const newestFirst = Array.from({ length: EXECUTIONS }, (_, index) => EXECUTIONS - 1 - index);
  expect(await jobsOf(query)).toEqual(newestFirst.filter(matches));
});

test.for(["command=absent", "label=job=absent", "exitCode=9", "status=timed_out"])(
  "other requests are answered while %s searches them all",
  async (query) => {
    let searching = true;
    const search = list(query).finally(() => {
      searching = false;
    });
    let answers = 0;
    for (; searching; answers++) await t.gateway.call("GET", "/v1/guests/runner-0");
    expect((await search).execs).toEqual([]);
    // If the search blocked the gateway, only one request could be answered before it, and one after.
    expect(answers).toBeGreaterThan(4);
  },
);

test("the counts add up", async () => {
  const { counts } = (await t.gateway.call("GET", "/v1/counts")).body;
  const total = (outcome) => counts.reduce((sum, each) => sum + each[outcome], 0);
  expect([counts.length, total("failed"), total("succeeded"), total("running")]).toEqual([100, 1031, 98_969, 0]);
});
