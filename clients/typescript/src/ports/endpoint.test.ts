import { expect, test } from "vitest";
import { endpointRequest } from "./endpoint.ts";

const address = { host: "127.0.1.1", port: 80 };
const channelOf = (protocolRevision) => ({ info: { protocolRevision } });

test("an agent that does not know addresses is never left to dial its loopback instead", () => {
  expect(() => endpointRequest(channelOf(1), address)).toThrow(expect.objectContaining({ code: "UNSUPPORTED" }));
  // The request must have no top-level `port`. If an older agent has replaced this one, it then refuses the request and
  // does not dial its loopback.
  expect(endpointRequest(channelOf(2), address)).toEqual({ address });
});
