// Checks Restored and SetDefaults. Both change the whole backend, so the cases are exclusive, and each undoes its
// changes afterwards. Only a renewed instance id cannot be undone.
import { randomUUID } from "node:crypto";
import { inspect } from "node:util";
import { timestampFromMs, timestampMs } from "@bufbuild/protobuf/wkt";
import { Status } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { restoreDefaults, useWorkspace } from "./support/defaults.ts";
import { filesOn } from "./support/files.ts";
import { relativePath } from "./support/paths.ts";
import { COUNT, GATE, openGate, runs } from "./support/programs.ts";
import { follow, start } from "./support/reader.ts";
import { code } from "./support/records.ts";
import { account } from "./support/users.ts";
import { environment } from "./support/variables.ts";

const [A, B] = ["GUESTWIRE_CONFORMANCE_A", "GUESTWIRE_CONFORMANCE_B"];

export const manage: Case[] = [
  {
    name: "restored/renews-the-instance",
    rules: ["15.1", "4.6"],
    needs: ["restored"],
    exclusive: true,
    async run(t) {
      const before = t.info.instanceId;
      const reader = await start(t, { ...t.sh("exec cat"), openStdin: true, instanceId: before });
      const { instanceId } = await t.system.restored({});
      t.ok("the instance id is new", instanceId && instanceId !== before, instanceId);
      t.like("Info", await t.system.info({}), { instanceId });
      const retry = t.process.exec({ ...t.sh(COUNT), id: t.id(), instanceId: before });
      await t.rejects("a start meant for the old instance", retry, "INTERRUPTED");
      await t.process.writeInput({ ...reader.owner, instanceId: before, data: Buffer.from("on"), eof: true });
      t.like("the execution from before", await reader.finish(), { exit: code(0), instanceId: before });
      t.like("a stream that names the old instance", await follow(t, reader.id, { instanceId: before }), {
        id: reader.id,
      });
      const once = { ...t.sh(COUNT), id: t.id(), instanceId };
      await t.process.exec(once);
      const again = await t.system.restored({});
      t.equal("how many of three instance ids differ", new Set([before, instanceId, again.instanceId]).size, 3);
      t.like("Info after the second Restored", await t.system.info({}), {
        instanceId: again.instanceId,
        defaults: t.info.defaults,
      });
      t.like("the repeat of a start from before it", await t.process.exec(once), { record: { instanceId } });
      t.equal("the count of runs", await runs(t), 1);
    },
  },
  {
    name: "restored/all-or-nothing",
    rules: ["15.2"],
    needs: ["restored", "defaults"],
    exclusive: true,
    async run(t) {
      t.defer(() => t.system.setDefaults({ unsetEnv: [A] }));
      const env = { [A]: "1" };
      t.defer(() => restoreDefaults(t));
      const workspace = relativePath(t, "workspace");
      // A faulty backend may apply the token of a refused request, so put the old token back afterwards. A token cannot
      // be removed, so none is sent to a backend that has none.
      const token = t.token === undefined ? undefined : randomUUID();
      if (token)
        t.defer(() =>
          t
            .connect({ token })
            .system.restored({ token: t.token })
            .catch(() => {}),
        );
      for (const request of [
        { defaults: { env }, token: "" },
        { defaults: { env: { ...env, "1A": "" } }, token },
        ...(t.has("snapshots") ? [{ defaults: { env }, token, entropy: Buffer.alloc(257) }] : []),
        { defaults: { env, workspace } },
      ]) {
        await t.rejects("a request with one bad part", t.system.restored(request), "INVALID_ARGUMENT");
        t.like("Info after it", await t.system.info({}), { instanceId: t.info.instanceId, defaults: t.info.defaults });
      }
      await t.system.restored({ defaults: { env } });
      t.like("the environment after a good one", await environment(t, {}), env);
    },
  },
  {
    name: "restored/token",
    rules: ["15.2", "16.1"],
    needs: ["restored", "resume"],
    exclusive: true,
    async run(t) {
      if (t.token === undefined) t.unsupported("the backend has no token, and one that is set cannot be taken away");
      const token = randomUUID();
      const { system } = t.connect({ token });
      await t.system.restored({ token });
      t.defer(() => system.restored({ token: t.token }));
      await t.rejects("the old token, on its open connection", t.system.info({}), "UNAUTHENTICATED");
      await system.restored({});
      await t.rejects("the old token, after a Restored that has none", t.connect().system.info({}), "UNAUTHENTICATED");
      await t.rejects("no token", t.connect({ token: null }).system.info({}), "UNAUTHENTICATED");
      await system.info({});
    },
  },
  {
    name: "restored/clock-step",
    rules: ["15.2", "6.6"],
    needs: ["restored", "clock"],
    exclusive: true,
    async run(t) {
      const hour = 3_600_000;
      const began = performance.now();
      const reader = await start(t, { ...t.sh(`${GATE}; date +%s`), timeoutMs: hour / 2 });
      const { createdAt } = reader.record;
      if (!createdAt) return t.fail("the record", "created_at", "none");
      const guestNow = (): number => Math.round(timestampMs(createdAt) + performance.now() - began);
      t.defer(() => t.system.restored({ clock: timestampFromMs(guestNow()) }));
      await t.system.restored({ clock: timestampFromMs(guestNow() + hour) });
      await openGate(t);
      const record = await reader.finish();
      t.like("the record", record, { status: Status.EXITED, exit: code(0) });
      t.between("wall_ms", record.usage?.wallMs ?? -1, 0, (performance.now() - began) * 1.1 + 50);
      const step = Number(reader.stdout.toString()) * 1000 - guestNow();
      t.between("the step that the program saw, in ms", step, hour - 60_000, hour + 60_000);
    },
  },
  {
    name: "defaults/environment",
    rules: ["15.3", "3.4"],
    needs: ["defaults"],
    exclusive: true,
    async run(t) {
      t.defer(() => t.system.setDefaults({ unsetEnv: [A, B] }));
      await t.system.setDefaults({ env: { [A]: "s3cr3t" } });
      const { defaults } = await t.system.setDefaults({ env: { [B]: "" } });
      const names = [...(t.info.defaults?.envNames ?? []), A, B].sort();
      t.equal("the names after two calls", defaults?.envNames.toSorted(), names);
      const info = await t.system.info({});
      t.like("Info", info, { defaults, instanceId: t.info.instanceId });
      const { record } = await t.process.exec({ command: "true", id: t.id() });
      t.ok("neither Info nor a record shows a value", !inspect([info, record], { depth: null }).includes("s3cr3t"));
      t.like("the environment", await environment(t, {}), { [A]: "s3cr3t", [B]: "" });
      t.like("under a request's own", await environment(t, { env: { [A]: "" } }), { [A]: "" });
      await t.system.setDefaults({ unsetEnv: [A] });
      t.like("after unsetting one", await environment(t, {}), { [A]: undefined, [B]: "" });
      await t.rejects("a bad name", t.system.setDefaults({ env: { [A]: "", "1A": "" } }), "INVALID_ARGUMENT");
      await t.system.setDefaults({ env: { [B]: "a=b\nc" }, unsetEnv: [`${A}_NEVER_SET`] });
      t.like("after that refusal, and a new value", await environment(t, {}), { [A]: undefined, [B]: "a=b\nc" });
    },
  },
  {
    name: "defaults/do-not-change-a-retry",
    rules: ["15.3", "4.2"],
    needs: ["defaults"],
    exclusive: true,
    async run(t) {
      const request = { ...t.sh(`echo "[$${A}]"`), id: t.id() };
      await t.process.exec(request);
      t.defer(() => t.system.setDefaults({ unsetEnv: [A] }));
      await t.system.setDefaults({ env: { [A]: "1" } });
      t.like("the same start again", await t.process.exec(request), { stdout: "[]\n" });
    },
  },
  {
    name: "defaults/workspace",
    rules: ["15.3", "3.3"],
    needs: ["defaults"],
    exclusive: true,
    async run(t) {
      t.defer(() => restoreDefaults(t));
      const workspace = `${t.dir}/new/workspace`;
      await useWorkspace(t, workspace);
      if (!t.has("files")) return;
      await t.run("printf here > new/workspace/file");
      t.like("a relative path of FileService", await filesOn(t.own).read({ path: "file" }), { data: "here" });
    },
  },
  {
    name: "defaults/workspace-in-a-batch",
    rules: ["17.14", "17.1", "15.3"],
    needs: ["defaults", "files"],
    exclusive: true,
    async run(t) {
      t.defer(() => restoreDefaults(t));
      await useWorkspace(t, `${t.dir}/workspace`);
      // A faulty backend creates this file in its earlier workspace, where a random name replaces nothing.
      const path = `guestwire-conformance-${randomUUID()}`;
      const write = { path, data: Buffer.from("here") };
      await filesOn(t.own).batch({ calls: [{ kind: { case: "write", value: write } }] });
      t.equal("the new workspace's file", await t.run('cat "workspace/$1" 2>&1 || true', path), "here");
    },
  },
  {
    name: "defaults/user",
    rules: ["15.3"],
    needs: ["defaults", "user"],
    exclusive: true,
    async run(t) {
      const { name, uid } = await account(t);
      t.defer(() => restoreDefaults(t));
      // A backend may give its workspace to the default user, so switch to a scratch workspace first.
      await useWorkspace(t, `${t.dir}/workspace`);
      t.like("the answer", await t.system.setDefaults({ user: name }), { defaults: { user: name } });
      const id = { command: "id", args: ["-u"], cwd: "/" };
      t.like("by default", await t.exec(id), { stdout: `${uid}\n`, record: { user: name } });
      t.like("with a request's own", await t.exec({ ...id, user: "0" }), { stdout: "0\n" });
      if (!t.has("files")) return;
      const { file } = await filesOn(t.own).write({ path: `${t.dir}/file` });
      t.like("a file that is written with no user", file, { uid: Number(uid) });
    },
  },
  {
    name: "defaults/merge",
    rules: ["15.3", "15.2"],
    needs: ["defaults"],
    exclusive: true,
    async run(t) {
      t.defer(() => restoreDefaults(t));
      t.defer(() => t.system.setDefaults({ unsetEnv: [A] }));
      const script = `printf '[%s]' "$${A}"`;
      const earlier = await start(t, t.sh(`${GATE}; ${script}`));
      const workspace = `${t.dir}/workspace`;
      await useWorkspace(t, workspace);
      const { defaults } = await t.system.setDefaults({ env: { [A]: "1" } });
      const { user, expiresAt } = t.info.defaults ?? {};
      t.like("what a change of variables left", defaults, { workspace, user, expiresAt });
      t.equal("what an empty request left", (await t.system.setDefaults({})).defaults, defaults);
      if (t.has("restored")) await t.system.restored({ defaults: {} });
      t.equal("the defaults in Info", (await t.system.info({})).defaults, defaults);
      const later = await start(t, t.sh(script));
      await openGate(t);
      await Promise.all([earlier.finish(), later.finish()]);
      t.equal("the variable in an earlier Stream and a later one", `${earlier.stdout} ${later.stdout}`, "[] [1]");
    },
  },
];
