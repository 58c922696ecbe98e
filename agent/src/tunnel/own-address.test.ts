import { expect, test } from "vitest";
import { ownAddress } from "./own-address.ts";

const interfaces = () => ({
  lo: [{ address: "127.0.0.1" }],
  eth0: [{ address: "192.0.2.15" }, { address: "2001:db8::f", scopeid: 0 }, { address: "fe80::f", scopeid: 2 }],
});

test.each([
  ["127.0.1.1", "127.0.1.1"],
  ["::1", "::1"],
  ["192.0.2.15", "192.0.2.15"],
  ["::ffff:192.0.2.15", "192.0.2.15"],
  ["2001:DB8:0:0::000f", "2001:db8::f"],
  ["fe80::f", "fe80::f%eth0"],
  ["localhost", undefined],
  ["0.0.0.0", undefined],
])("%s is the guest's own", (host, dialled) => expect(ownAddress(host, interfaces)).toBe(dialled));

test.each(["192.0.2.16", "::ffff:192.0.2.16", "2001:db8::1", "fe80::f%eth1", "::127.0.0.1", "127.1", "a.invalid", ""])(
  "%j is refused",
  (host) => {
    const refusal = expect.objectContaining({ code: "INVALID_ARGUMENT", facts: { field: "address.host" } });
    expect(() => ownAddress(host, interfaces)).toThrow(refusal);
  },
);
