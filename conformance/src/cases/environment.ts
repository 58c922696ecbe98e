// Checks a program's environment variables: a clean base, the guest's own defaults, the request's overrides, and
// GUESTWIRE_EXECUTION. Nothing may leak in from the backend's environment or from an earlier start.
import type { Case, Context } from "../case.ts";
import { refused } from "./support/errors.ts";
import { environment, SHOW_ENVIRONMENT, variablesIn } from "./support/variables.ts";
import { waysToStart } from "./support/ways.ts";

const DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

export const environments: Case[] = [
  {
    name: "start/environment-values",
    rules: ["3.4"],
    needs: ["env"],
    async run(t) {
      const env = { EMPTY: "", ODD: "a=b 'c' \"d\" $e\nf é", _low1: "x", HOME: "/elsewhere" };
      const result = await t.exec({ ...t.sh(`printf "[%s]" "\${EMPTY-unset}" "$ODD" "$_low1" "$HOME"`), env });
      t.bytes("the values", result.stdout, `[][${env.ODD}][x][/elsewhere]`);
    },
  },
  {
    name: "start/clean-environment",
    rules: ["3.4"],
    needs: ["protocol"],
    async run(t) {
      const { envNames = [], user, workspace } = t.info.defaults ?? {};
      const ofAccount = ["USER", "LOGNAME", "SHELL", ...(user ? ["HOME"] : [])];
      const others = [...envNames, ...(await variablesOfImage(t)).keys(), ...ofAccount, "GUESTWIRE_EXECUTION"];
      const without = (variables: object) =>
        Object.fromEntries(Object.entries(variables).filter(([name]) => !others.includes(name)));
      const base = { PATH: DEFAULT_PATH, HOME: workspace, LANG: "C.UTF-8" };
      for (const { name, run } of waysToStart(t)) {
        // The second start also shows whether the first has left its variable behind.
        for (const env of [{ ADDED: "1" }, {}] as Record<string, string>[]) {
          const found = variablesIn(t, await run({ ...SHOW_ENVIRONMENT, env }));
          t.equal(`the environment by ${name}`, without(found), without({ ...base, ...env }));
        }
      }
    },
  },
  {
    name: "start/request-overrides-every-variable",
    rules: ["3.4"],
    needs: ["protocol"],
    async run(t) {
      const { GUESTWIRE_EXECUTION: _, ...base } = await environment(t, {});
      const each = (value: string) => Object.fromEntries(Object.keys(base).map((name) => [name, value]));
      const cat = (await t.run("command -v cat")).trim();
      for (const { name, run } of waysToStart(t)) {
        for (const env of [each("/other"), each("")]) {
          const command = cat.startsWith("/") ? cat : "/bin/cat";
          t.like(`the environment by ${name}`, variablesIn(t, await run({ ...SHOW_ENVIRONMENT, command, env })), env);
        }
      }
      t.like("the environment of a later start", await environment(t, {}), base);
    },
  },
  {
    name: "start/variables-that-look-alike",
    rules: ["3.4", "3.5"],
    needs: ["protocol"],
    async run(t) {
      const { GUESTWIRE_EXECUTION: _, ...base } = await environment(t, {});
      const env = {
        path: "lower",
        PAT: "shorter",
        HOME_DIR: "longer",
        GUESTWIRE_EXECUTION_2: "not reserved",
        constructor: "a name like any other",
        _: "=",
        SPACED: " a\t\r\n",
        QUOTED: '"a"',
        UNEXPANDED: "$PATH:~",
      };
      t.like("the environment", await environment(t, { env }), { ...base, ...env });
    },
  },
  {
    name: "start/variables-of-the-guest",
    rules: ["3.4"],
    needs: ["protocol"],
    async run(t) {
      const wanted = new Map<string, string | undefined>();
      const accounts = await t.run("id -u; cat /etc/passwd 2>/dev/null || :");
      const [uid, ...lines] = accounts.split("\n");
      const account = lines.map((line) => line.split(":")).find((fields) => fields[2] === uid);
      if (account)
        wanted
          .set("USER", account[0])
          .set("LOGNAME", account[0])
          .set("SHELL", account[6] || undefined);
      for (const [name, value] of await variablesOfImage(t)) wanted.set(name, value);
      for (const name of t.info.defaults?.envNames ?? []) wanted.set(name, undefined);
      const found = await environment(t, {});
      // Programs run their commands with $SHELL, so a backend may replace one that refuses every login.
      if (found.SHELL === "/bin/sh" && /\/(nologin|false|true)$/.test(wanted.get("SHELL") ?? ""))
        wanted.delete("SHELL");
      for (const [name, value] of wanted) {
        if (value !== undefined) t.equal(`the variable ${name}`, found[name], value);
      }
      for (const name of t.info.defaults?.envNames ?? []) t.ok(`the default variable ${name} is set`, name in found);
    },
  },
  {
    name: "start/execution-variable",
    rules: ["3.5"],
    needs: ["protocol"],
    async run(t) {
      for (const { name, run } of waysToStart(t)) {
        for (const id of [t.id(), ""]) {
          const outcome = await run({ ...SHOW_ENVIRONMENT, id, abandonAfterMs: 60_000 });
          const GUESTWIRE_EXECUTION = `${t.info.instanceId}/${id || outcome.record.id}`;
          t.like(`${name} with ${id ? "an" : "no"} id`, variablesIn(t, outcome), { GUESTWIRE_EXECUTION });
        }
        for (const value of ["x", ""]) {
          const call = run({ command: "true", env: { GUESTWIRE_EXECUTION: value } });
          await refused(t, `${name} that sets it to "${value}"`, call, /env/);
        }
      }
    },
  },
];

/**
 * The variables that the guest's own files set for every login. A value is undefined if parsers could disagree about
 * it.
 */
async function variablesOfImage(t: Context): Promise<Map<string, string | undefined>> {
  const files = await t.run(
    'for file in /etc/locale.conf /etc/environment /etc/default/locale; do cat "$file" 2> /dev/null; echo; done',
  );
  const lines = files.matchAll(/^(\ufeff?[ \t]*(?:export[ \t]+)?)(\w+)=([^\n]*)/gm);
  return new Map(
    [...lines].map(([, lead, name = "", value = ""]) => [
      name,
      lead ? undefined : /^("?)([\w./:-]+)\1$/.exec(value)?.[2],
    ]),
  );
}
