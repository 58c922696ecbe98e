import { runCli } from "@guestwire/testing";
import { expect, test } from "vitest";
import { sharedGateway } from "../../fixtures/gateway.ts";
import { startNginx } from "../../fixtures/nginx.ts";

const t = sharedGateway(["--log-bytes", "16M"], ["--heartbeat-ms", "500"]);

test("the conformance suite passes through the gateway behind nginx", { timeout: 900_000 }, async () => {
  const nginx = await startNginx(t.gateway.url);
  const env = { GUESTWIRE_TOKEN: t.gateway.token, NODE_EXTRA_CA_CERTS: nginx.cert };
  const { stdout, stderr } = await runCli(["conformance", "--json", "--target", `${nginx.secureUrl}/guests/box`], {
    env,
  });
  expect(stdout, stderr).not.toBe("");
  const { results } = JSON.parse(stdout);
  expect(results.filter(({ verdict }) => !["passed", "unsupported", "skipped"].includes(verdict))).toEqual([]);
  expect(results.filter(({ verdict }) => verdict === "passed").length).toBeGreaterThan(180);
});
