import { check } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { resolveAccount } from "./account-tables.ts";

const PASSWD =
  "# note\nroot:x:0:0:root:/root:/bin/bash\n\nbroken\napp:x:1000:100::/home/app:\r\n7:x:1001:100::/seven:/bin/sh";
const GROUP = "root:x:0:\nusers:x:100:\nvideo:x:44:other,app\nnear:x:45:apple\n";
const find = (user) => resolveAccount(user, PASSWD, GROUP);

test.each([
  ["app", { uid: 1000, gid: 100, groups: [100, 44], name: "app", home: "/home/app", shell: undefined }],
  ["1000:video", { uid: 1000, gid: 44, groups: [44], name: "app" }],
  ["app:9", { gid: 9, groups: [9, 44] }],
  ["7", { uid: 1001, name: "7" }],
  ["4242", { uid: 4242, gid: 4242, groups: [4242], name: undefined, home: undefined }],
])("%s", (user, account) => expect(find(user)).toMatchObject(account));

test.each(["nobody", "app:nogroup", "app:", ":0", "-1", "4294967295", "broken", "1e3"])(
  "%j is refused, and never taken for root",
  (user) => {
    expect(() => find(user)).toThrow(
      expect.objectContaining({ code: "START_FAILED", facts: expect.objectContaining({ step: "user" }) }),
    );
  },
);

test("any account files give real ids or a typed error", () => {
  const table = fc.string({
    unit: fc.constantFrom("a", "0", "12", ":", ":", ":", "\n", ",", "#", "-"),
    size: "medium",
  });
  check(
    fc.property(fc.constantFrom("a", "0", "a:a", "12:0"), table, table, (user, passwd, group) => {
      let account;
      try {
        account = resolveAccount(user, passwd, group);
      } catch (error) {
        return error.code === "START_FAILED";
      }
      return [account.uid, account.gid, ...account.groups].every(
        (id) => Number.isInteger(id) && id >= 0 && id < 2 ** 32 - 1,
      );
    }),
    3000,
  );
});
