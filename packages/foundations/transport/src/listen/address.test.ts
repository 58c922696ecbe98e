import { check, textOf } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseListenAddress } from "./address.ts";

function spelled({ kind, host, port, path }) {
  if (kind === "tcp") return `tcp:[${host}]:${port}`;
  return `${kind}:${path ?? port ?? ""}`;
}

test("any text is an address that can be written and read again, or is refused with its text", () => {
  const scheme = fc.constantFrom("vsock:", "unix:", "tcp:", "stdio:", "");
  const rest = textOf(":", "[", "]", "::1", "/a", "0", "1", "65535", "4294967295", "-", "é".repeat(27));
  check(
    fc.property(scheme, rest, (...parts) => {
      const text = parts.join("");
      let address: ReturnType<typeof parseListenAddress>;
      try {
        address = parseListenAddress(text);
      } catch (error) {
        return void expect(error.message).toContain(`bad address ${JSON.stringify(text)}: `);
      }
      expect(parseListenAddress(spelled(address))).toEqual(address);
      if (address.kind === "tcp") expect(address.port).toBeLessThan(2 ** 16);
      if (address.kind === "vsock") expect(address.port >= 1 && address.port < 2 ** 32 - 1).toBe(true);
      if (address.kind === "unix") expect(Buffer.byteLength(address.path)).toBeLessThan(108);
    }),
    3000,
  );
});
