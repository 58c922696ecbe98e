import { expect, test } from "vitest";
import { BackendError } from "../backend/backend.ts";
import { between, bytes, like, rejects } from "./assertions.ts";

test("like compares the fields that are wanted, and no fewer", () => {
  const actual = { exit: { code: 0 }, ids: ["a", "b"], stdout: Buffer.from("x"), more: 1 };
  like("it", actual, { exit: { code: 0 }, ids: ["a", "b"], stdout: "x", absent: undefined });
  expect(() => like("it", actual, { exit: { code: 1 } })).toThrow("it.exit.code: wanted 1, got 0");
  expect(() => like("it", actual, { exit: { signal: 9 } })).toThrow("wanted { signal: 9 }, got { code: 0 }");
  for (const wanted of [{ ids: ["a"] }, { ids: [] }, { stdout: "" }, { more: undefined }, { absent: {} }]) {
    expect(() => like("it", actual, wanted)).toThrow(/wanted/);
  }
  expect(() => like("it", undefined, {})).toThrow(/got undefined/);
});

test("like names a field that is missing, on one line", () => {
  const check = () => like("it", { out: new Uint8Array(100) }, { out: { length: 100 }, cut: { offset: 100 } });
  expect(check).toThrow(/^it, which has no cut: wanted \{ cut: \{ offset: 100 \} \}, got [^\n]*$/);
});

test("bytes shows the first difference", () => {
  const wanted = `${"a".repeat(1000)}END`;
  expect(() => bytes("it", Buffer.from(wanted.slice(0, -1)), wanted)).toThrow(
    /wanted 1003 bytes, from offset 982: 'a+END', got 1002 bytes, from offset 982: 'a+EN'/,
  );
});

test("between refuses what is no number", () => {
  expect(() => between("it", Number.NaN, 0, 1)).toThrow("wanted 0 to 1, got NaN");
});

test("rejects wants an error, with the code and facts given", async () => {
  const refused = () => Promise.reject(new BackendError("no", "START_FAILED", { errno: "ENOENT" }));
  await rejects("it", refused(), { code: "START_FAILED", errno: "ENOENT" });
  await expect(rejects("it", refused(), { errno: "EACCES" })).rejects.toThrow(/EACCES.*got.*ENOENT/);
  await expect(rejects("it", Promise.resolve(1), "NOT_FOUND")).rejects.toThrow(/got the answer 1/);
});
