import { check } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseTarget, TargetError } from "./target.ts";

test.each([
  ["vsock:3", { kind: "vsock", cid: 3, port: 4747 }],
  ["vsock:3:52", { kind: "vsock", cid: 3, port: 52 }],
  ["hvsock:/run/v.sock", { kind: "hvsock", path: "/run/v.sock", port: 4747 }],
  ["hvsock:/run/a:b/v.sock:52", { kind: "hvsock", path: "/run/a:b/v.sock", port: 52 }],
  ["unix:/run/a b:1", { kind: "unix", path: "/run/a b:1" }],
  ["http://[::1]:8747", { kind: "http", tls: false, host: "::1", port: 8747, origin: "http://[::1]:8747", prefix: "" }],
  [
    "https://example.test/guests/one/",
    { kind: "http", tls: true, host: "example.test", port: 443, origin: "https://example.test", prefix: "/guests/one" },
  ],
  ["command:ssh box 'a:b'", { kind: "command", command: "ssh box 'a:b'" }],
  ["local:", { kind: "local" }],
])("%s is understood", (text, target) => {
  expect(parseTarget(text)).toEqual(target);
});

test.each([
  [undefined, "no target"],
  ["", "no target"],
  ["local", "use vsock:CID"],
  ["/run/v.sock", "unix:/path"],
  ["local:/tmp", "nothing may follow"],
  ["vsock:", "CID must be"],
  ["vsock:-1", "CID must be"],
  ["vsock:4294967295", "CID must be"],
  ["vsock:3:", "port must be"],
  ["hvsock::52", "VMM's socket"],
  ["hvsock:/v.sock:0", "port must be"],
  ["unix:", "give the socket"],
  ["unix:/a\0b", "NUL"],
  ["tcp:127.0.0.1:1", "http://127.0.0.1:1"],
  ["http:host", "not a URL"],
  ["http://host:99999", "not a URL"],
  ["http://host/?a=1", "no query"],
  ["command: ", "give a command"],
])("%j is refused", (text, words) => {
  expect(() => parseTarget(text)).toThrow(words);
});

test("a password in a URL is refused and not repeated", () => {
  expect(() => parseTarget("https://me:hunter2@host")).toThrow(/^(?!.*hunter2).*use a token/);
});

test("any text is either a target or a TargetError", () => {
  const scheme = fc.constantFrom("", "vsock:", "hvsock:", "unix:", "http://", "https://", "command:", "local:");
  check(
    fc.property(scheme, fc.string({ unit: "binary-ascii" }), (start, rest) => {
      try {
        return typeof parseTarget(start + rest).kind === "string";
      } catch (error) {
        return error instanceof TargetError;
      }
    }),
    2000,
  );
});
