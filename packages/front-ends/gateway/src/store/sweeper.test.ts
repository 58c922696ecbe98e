import { statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sh, sharedGateway } from "../../fixtures/gateway.ts";

const MiB = 1024 * 1024;
const t = sharedGateway(["--store-bytes", "8M"]);
const download = async (id) => (await t.gateway.call("GET", `/v1/execs/${id}/log`)).body;

async function finished(bytes) {
  const id = await t.gateway.run({ argv: sh(`head -c ${bytes} /dev/zero; echo end >&2`) });
  await expect.poll(() => t.gateway.record(id)).toMatchObject({ exitCode: 0 });
  return id;
}

test("past --store-bytes the oldest finished logs go, with a mark, and their space is used again", async () => {
  const running = await t.gateway.run({ argv: sh("echo running; sleep 600") });
  const ids = [await finished(3 * MiB), await finished(3 * MiB)];
  const missingBytes = 3 * MiB + 4;
  for (let oldest = 0; oldest < 4; oldest++) {
    ids.push(await finished(3 * MiB));
    await expect.poll(() => t.gateway.record(ids[oldest])).toMatchObject({ exitCode: 0, truncated: true });
    await expect
      .poll(() => download(ids[oldest]))
      .toBe(`\n[guestwire: ${missingBytes} bytes of output are no longer kept]\n`);
  }
  expect((await t.gateway.log(ids[0])).all).toMatchObject([{ event: "gap", missingBytes }, { truncated: true }]);
  const { lines } = (await t.gateway.call("GET", `/v1/execs/${ids[0]}/log/lines?before=${2 ** 50}`)).body;
  expect(lines).toMatchObject([{ missingBytes }]);
  for (const id of ids.slice(-2)) expect(await download(id)).toHaveLength(missingBytes);
  expect(await download(running)).toBe("running\n");
  expect(statSync(join(t.gateway.data, "gateway.db")).size).toBeLessThan(11 * MiB);
});

test("a log of several slices is deleted, also by two callers at once", async () => {
  const id = await finished(3 * MiB);
  const answers = await Promise.all([1, 2].map(() => t.gateway.call("DELETE", `/v1/execs/${id}`)));
  expect(answers.map(({ status }) => status).sort()).toEqual([204, expect.toBeOneOf([204, 404])]);
  expect(await t.gateway.record(id)).toMatchObject({ code: "NOT_FOUND" });
});
