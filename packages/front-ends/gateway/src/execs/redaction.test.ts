import { check } from "@guestwire/testing/fuzz";
import fc from "fast-check";
import { expect, test } from "vitest";
import { NOTHING_HELD, Redactor } from "./redaction.ts";

function masked(text, secrets) {
  const covered = (at) => secrets.some((s) => [...s].some((_, back) => back <= at && text.startsWith(s, at - back)));
  return [...text].map((char, at) => (covered(at) ? "*" : char)).join("");
}

test("however two streams are cut and mixed, each is masked as its whole would be, at the guest's cursors", () => {
  const text = (minLength, maxLength) => fc.string({ unit: fc.constantFrom("a", "b"), minLength, maxLength });
  const chunks = fc.array(fc.tuple(fc.constantFrom("stdout", "stderr"), text(1, 6)), { maxLength: 30 });
  const property = fc.property(fc.array(text(3, 7), { maxLength: 3 }), chunks, (secrets, written) => {
    const redactor = new Redactor(secrets);
    const pieces = [];
    let [held, cursor] = [NOTHING_HELD, 0];
    for (const [stream, data] of written) {
      cursor += data.length;
      const step = redactor.push(held, { stream, bytes: Buffer.from(data), cursor });
      pieces.push(...step.pieces);
      held = step.held;
    }
    pieces.push(...redactor.flush(held));
    for (const name of ["stdout", "stderr"]) {
      const whole = written.flatMap(([stream, data]) => (stream === name ? data : [])).join("");
      const shown = pieces.flatMap(({ stream, bytes }) => (stream === name ? `${bytes}` : [])).join("");
      expect(shown).toBe(masked(whole, secrets));
    }
    const owners = [];
    for (const { stream, bytes, cursor } of pieces)
      for (let at = 1; at <= bytes.length; at++) owners[cursor - at] = stream;
    expect(owners).toEqual(written.flatMap(([stream, data]) => Array(data.length).fill(stream)));
  });
  check(property, 1000);
});

test("only what may be a secret or half a character is held back", () => {
  const shown = (bytes) =>
    `${new Redactor(["password1"]).push(NOTHING_HELD, { stream: "stdout", bytes, cursor: 99 }).pieces[0].bytes}`;
  expect(shown(Buffer.from("a passage"))).toBe("a passage");
  expect(shown(Buffer.from("a pass"))).toBe("a ");
  expect(shown(Buffer.from("a 😀"))).toBe("a 😀");
  for (const missing of [1, 2, 3]) expect(shown(Buffer.from("a 😀").subarray(0, -missing))).toBe("a ");
});

test("the parts of a secret on both sides of a cut are masked", () => {
  const output = Buffer.from("a passw" + "ord1 z");
  expect(`${new Redactor(["password1"]).whole(Buffer.from("a pas" + "d1 z"), { offset: 5, bytes: 9 })}`).toBe(
    "a ***** z",
  );
  expect(`${new Redactor(["password1"]).whole(output)}`).toBe("a ********* z");
});
