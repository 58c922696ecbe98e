import { rulesOf } from "@guestwire/protocol";
import { expect, test } from "vitest";
import { sharedGateway } from "../../fixtures/gateway.ts";
import { METHODS, namesCapabilities, pathOf } from "./methods.ts";

const t = sharedGateway();
const post = (method, body, headers) => t.gateway.call("POST", `/guests/box${pathOf(method)}`, body, headers);
const named = (name) => METHODS.find((method) => method.name === name);

test("the methods that start a program are found in the schema, and a start that needs a withheld capability is refused", async () => {
  expect(METHODS.filter(namesCapabilities).map(({ name }) => name)).toEqual(
    expect.arrayContaining(["Exec", "Spawn", "Stream"]),
  );
  const { body } = await post(named("Exec"), { command: "true", requiredCapabilities: ["tunnel.reverse"] });
  expect(body.message).toContain('"tunnel.reverse" does not pass through');
});

test("every method of the schema needs the token, and reaches the guest unless Info leaves its capability out", async () => {
  const { capabilities } = (await post(named("Info"), {})).body;
  const withheld = [];
  for (const method of METHODS) {
    expect((await post(method, {}, { authorization: "Bearer wrong" })).status, method.name).toBe(401);
    // The body is invalid JSON, so the guest refuses the call and does nothing.
    const { body } = await post(method, "[");
    if (!/does not pass through/.test(body.message)) expect(body.message ?? "", method.name).not.toMatch(/gateway/);
    else {
      withheld.push(method.name);
      expect(capabilities).not.toContain(rulesOf(method).capability);
    }
  }
  expect(withheld.sort()).toEqual(["Attach", "CloseListener", "Dial", "Listen", "Restored", "WaitForPort"]);
});
