import { readFileSync } from "node:fs";
import { builtFile } from "@guestwire/linux";
import { VERSION } from "@guestwire/protocol";
import { runCli, startCommand } from "@guestwire/testing";
import { describe, expect, test } from "vitest";
import { VERBS } from "./verb-table.ts";

describe.concurrent("the command as a whole", () => {
  test("the built file runs by itself, and keeps --env-file from Node", async () => {
    const args = ["exec", "--target", "local:", "--env-file", "/no/such.env", "--", "true"];
    const { code, stderr } = await startCommand([builtFile("guestwire.cjs"), ...args]).result;
    expect([code, stderr]).toEqual([125, expect.stringMatching(/^guestwire: cannot read env file \/no\/such.env/)]);
  });

  test("--version, and --help with every verb", async () => {
    expect(await runCli(["--version"])).toEqual({ code: 0, stdout: `${VERSION}\n`, stderr: "" });
    const { code, stdout } = await runCli(["--help"]);
    expect(code).toBe(0);
    for (const [name] of VERBS) expect(stdout).toMatch(new RegExp(`^  ${name} `, "m"));
  });

  test.each(VERBS.map(([name]) => name))("help %s has examples", async (name) => {
    const { code, stdout } = await runCli(["help", name]);
    expect([code, stdout]).toEqual([0, expect.stringMatching(/Examples:\n[\s\S]*guestwire /)]);
  });

  test("the client is not loaded before a verb asks for it", () => {
    const loadedWith = (file) => {
      const text = readFileSync(builtFile(file), "utf8");
      const named = [...text.matchAll(/^(?:import|}).*"(\.\/\S+)";$/gm)].map(([, name]) => name);
      return [text, ...named.flatMap(loadedWith)];
    };
    const loads = (file, words) => loadedWith(file).some((text) => text.includes(words));
    expect(["index.js", "guestwire.js"].map((file) => loads(file, "ProcessService"))).toEqual([true, false]);
    // node:http2 is loaded only for a backend that lacks frames.
    expect(loads("index.js", '"node:http2"')).toBe(false);
  });

  test.each([
    [[], /Usage: guestwire/],
    [["exce"], /unknown command 'exce'\n.*exec/],
    [["exec", "--", "true"], /no target: give --target/],
    [["exec", "--target", "local:"], /nothing to run/],
    [["exec", "--target", "nonsense", "--", "true"], /bad target "nonsense"/],
    [["exec", "--target", "unix:/no/such.sock", "--", "true"], /\/no\/such.sock/],
    [["exec", "--timeout", "soon", "--", "true"], /'soon' is invalid. Give a duration/],
    [["exec", "--shell", "ls", "/etc"], /quote the whole command/],
    [["exec", "--shell", "ls", "--script", "x"], /cannot be used with/],
    [["exec", "--script", "/no/such.sh"], /cannot read script \/no\/such.sh: ENOENT/],
    [["exec", "--script", "/dev/zero"], /is over 16777216 bytes/],
    [["shell", "--detach-key", "q"], /Give ctrl- and a letter/],
    [["ps", "--status", "asleep"], /Choose from active, starting/],
    [["health", "--target", "unix:/no/such.sock", "--wait", "50ms"], /\/no\/such.sock/],
  ])("%j is refused with 125", async (args, message) => {
    expect(await runCli(args)).toEqual({ code: 125, stdout: "", stderr: expect.stringMatching(message) });
  });
});
