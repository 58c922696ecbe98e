import { check } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Ownership, ownedBy } from "./ownership.ts";

function allowed(action) {
  try {
    action();
    return true;
  } catch (error) {
    expect(error.code).toBe("ALREADY_ATTACHED");
    return false;
  }
}

test("of all who were ever made owner, only the last can act, however late the others' calls arrive", () => {
  const step = fc.oneof(
    fc.record({ op: fc.constant("attach"), key: fc.constantFrom("a", "b", "c"), takeover: fc.boolean() }),
    // A call from the present owner or any earlier one. The network may deliver it late, twice, or out of order.
    fc.record({ op: fc.constantFrom("redial", "write", "detach"), by: fc.nat() }),
  );
  check(
    fc.property(fc.array(step, { maxLength: 40, size: "max" }), (steps) => {
      const ownership = new Ownership(ownedBy("a"));
      const tenures = [{ key: "a", epoch: 1 }];
      let present = tenures[0];
      for (const each of steps) {
        if (each.op === "attach") {
          const succeeds = !present || present.key === each.key || each.takeover;
          expect(allowed(() => ownership.claim({ key: each.key, epoch: 0 }, each.takeover))).toBe(succeeds);
          if (succeeds && present?.key !== each.key) {
            expect(ownership.epoch).toBeGreaterThan(tenures.at(-1).epoch);
            present = { key: each.key, epoch: ownership.epoch };
            tenures.push(present);
          }
        } else {
          const caller = tenures[each.by % tenures.length];
          const acted = allowed(() =>
            each.op === "redial" ? ownership.claim(caller, false) : ownership.check(caller),
          );
          expect(acted).toBe(caller === present);
          if (acted && each.op === "detach") {
            ownership.detach();
            present = undefined;
          }
        }
        expect(ownership.owned).toBe(present !== undefined);
        expect(allowed(() => ownership.check({ key: "", epoch: 0 }))).toBe(present === undefined);
      }
    }),
    500,
  );
});
