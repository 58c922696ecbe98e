import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { VERSION } from "@guestwire/protocol";
import { startCommand } from "@guestwire/testing";
import { expect, test } from "vitest";
import { copyCheckout } from "./copy-checkout.ts";
import { ROOT } from "./step.mjs";

test("npm start sets up a fresh clone once, and builds again after an edit", async ({ onTestFinished }) => {
  const cwd = mkdtempSync(join(tmpdir(), "guestwire clone "));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  copyCheckout(cwd);
  const PATH = process.env.PATH.split(":").filter((folder) => !folder.startsWith(ROOT));
  const clean = Object.keys(process.env).filter((name) => /^(NX_|npm_config_(local_prefix|loglevel))/.test(name));
  const npm = ["env", ...clean.flatMap((name) => ["-u", name]), `PATH=${PATH.join(":")}`, "npm"];
  const start = (args, input?) => startCommand([...npm, "start", "--", ...args], { cwd, input }).result;

  const both = await Promise.all([start(["exec", "--target", "local:", "-i", "cat"], "in"), start(["--version"])]);
  expect(both).toMatchObject([
    { code: 0, stdout: "in" },
    { code: 0, stdout: `${VERSION}\n` },
  ]);
  expect(both.filter(({ stderr }) => stderr.includes("installing npm packages"))).toHaveLength(1);
  expect(await start(["--version"])).toEqual({ code: 0, stdout: `${VERSION}\n`, stderr: "" });

  const source = join(cwd, "packages/foundations/protocol/src/version.ts");
  writeFileSync(source, readFileSync(source, "utf8").replace(VERSION, "9.9.9"));
  expect(await start(["--version"])).toMatchObject({ code: 0, stdout: "9.9.9\n" });

  writeFileSync(source, "not TypeScript");
  expect(await start(["--version"])).toMatchObject({
    code: 125,
    stdout: "",
    stderr: expect.stringMatching(/building failed/),
  });
});
