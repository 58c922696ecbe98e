// Checks Stats by comparing its figures with those that the guest's /proc shows just before and after the call.
import { randomUUID } from "node:crypto";
import { timestampMs } from "@bufbuild/protobuf/wkt";
import type { Case } from "../case.ts";
import { filesOn } from "./support/files.ts";
import { closeListener, listen, onPort } from "./support/listeners.ts";
import { SLEEP } from "./support/programs.ts";
import { connected } from "./support/tunnels.ts";

export const stats: Case[] = [
  {
    name: "stats/figures",
    rules: ["19.1"],
    needs: ["stats"],
    async run(t) {
      const look = async () => {
        const text = await t.run("cat /proc/uptime /proc/meminfo /proc/stat");
        const [, user = ""] = /^cpu +(\d+)/m.exec(text) ?? [];
        const totalBytes = BigInt(/^MemTotal: +(\d+)/m.exec(text)?.[1] ?? 0) * 1024n;
        return {
          uptimeMs: Number.parseFloat(text) * 1000,
          totalBytes,
          user: Number(user),
          cpus: text.match(/^cpu\d/gm)?.length,
        };
      };
      await t.spawn(t.sh(SLEEP));
      const before = await look();
      const answer = await t.system.stats({});
      const after = await look();
      t.like("Stats", answer, { memory: { totalBytes: before.totalBytes }, cpu: { count: before.cpus } });
      t.between("the uptime", answer.uptimeMs, before.uptimeMs - 1, after.uptimeMs + 1);
      t.between("the user ticks", answer.cpu?.userTicks ?? -1, before.user, after.user);
      t.between("the available memory", answer.memory?.availableBytes ?? 0, 1, Number(before.totalBytes));
      t.between("the active executions", answer.agent?.running ?? 0, 1, t.limits.maxRunning);
      t.between("the connections", answer.agent?.connections ?? 0, 1, t.limits.maxConnections);
      t.ok("there is a disk", answer.disks.length > 0, answer.disks);
      for (const { path, usedBytes, totalBytes } of answer.disks)
        t.between(`the use of ${path}`, usedBytes, 0, Number(totalBytes));
    },
  },
  {
    name: "stats/every-kernel-figure",
    rules: ["19.1"],
    needs: ["stats"],
    async run(t) {
      const look = () =>
        t.run(
          "date '+now %s'; cat /proc/meminfo /proc/stat; grep oom_kill /proc/vmstat; printf 'load '; cat /proc/loadavg",
        );
      const before = await look();
      const { time, memory, cpu, oomKills, load1, load5, load15 } = await t.system.stats({});
      const after = await look();
      /**
       * Checks that a figure lies between the sums of some columns of a row before and after the call, give or take
       * `slack`.
       */
      const expect = (
        what: string,
        actual: number | bigint | undefined,
        row: string,
        columns: number[],
        slack = 0,
      ): void => {
        const sums = [before, after].map((text) => {
          const values = new RegExp(`^${row}:? +(.*)`, "m").exec(text)?.[1]?.split(" ") ?? [];
          return columns.reduce((sum, column) => sum + Number(values[column] ?? 0), 0);
        });
        t.between(what, actual ?? Number.NaN, Math.min(...sums) - slack, Math.max(...sums) + slack);
      };
      expect("the time, in seconds", time && timestampMs(time) / 1000, "now", [0], 1);
      expect("the nice ticks", cpu?.niceTicks, "cpu", [1]);
      expect("the system ticks", cpu?.systemTicks, "cpu", [2]);
      // The kernel may move a waiting CPU's time from one of these two to the other.
      expect("the idle ticks", cpu?.idleTicks, "cpu", [3], t.patience(1000));
      expect("the iowait ticks", cpu?.iowaitTicks, "cpu", [4], t.patience(1000));
      expect("the interrupt ticks", cpu?.interruptTicks, "cpu", [5, 6]);
      expect("the steal ticks", cpu?.stealTicks, "cpu", [7]);
      t.equal("the ticks in a second", cpu?.ticksPerSecond, 100);
      expect("the kills for lack of memory", oomKills, "oom_kill", [0]);
      for (const [column, load] of [load1, load5, load15].entries())
        expect(`load average ${column + 1} of 3`, load, "load", [column], 1);
      const inKiB = (bytes = -1024n): bigint => bytes / 1024n;
      expect("the swap, in KiB", inKiB(memory?.swapTotalBytes), "SwapTotal", [0]);
      // These figures change constantly, so the wide margin catches only a wrong unit or a wrong row.
      const slack = Number(inKiB(memory?.totalBytes)) / 4;
      expect("the available memory, in KiB", inKiB(memory?.availableBytes), "MemAvailable", [0], slack);
      expect("the free memory, in KiB", inKiB(memory?.freeBytes), "MemFree", [0], slack);
      expect("the free swap, in KiB", inKiB(memory?.swapFreeBytes), "SwapFree", [0], slack);
    },
  },
  {
    name: "stats/disks",
    rules: ["19.1"],
    needs: ["stats"],
    async run(t) {
      const { disks } = await t.system.stats({});
      const paths = disks.map(({ path }) => path);
      t.equal("the disks' paths, each once", paths, [...new Set(paths)]);
      t.between("the count of disks that hold the workspace", disks.filter(({ workspace }) => workspace).length, 0, 1);
      for (const { path, type, totalBytes, usedBytes, availableBytes, totalInodes, freeInodes } of disks) {
        t.match(`the type of ${path}`, type, /./);
        t.between(`the size of ${path}`, totalBytes, 1, Infinity);
        t.between(`the used and the available bytes of ${path}`, usedBytes + availableBytes, 0, Number(totalBytes));
        if (totalInodes > 0n) t.between(`the free inodes of ${path}`, freeInodes, 0, Number(totalInodes));
      }
      const disk = disks.find(({ workspace }) => workspace);
      if (!disk) return;
      const [blocks = 0, blockBytes = 0] = (await t.run("stat -f -c '%b %S' \"$1\"", t.info.defaults?.workspace ?? ""))
        .split(" ")
        .map(Number);
      // Some file systems, such as ZFS, change their size as they are used.
      t.between(
        "the size of the workspace's disk",
        disk.totalBytes,
        blocks * blockBytes * 0.9,
        blocks * blockBytes * 1.1,
      );
    },
  },
  {
    name: "stats/own-counts",
    rules: ["19.1"],
    needs: ["stats"],
    exclusive: true,
    async run(t) {
      type Count = "running" | "uploads" | "tunnels";
      const read = async (count: Count): Promise<number> => (await t.system.stats({})).agent?.[count] ?? -1;
      /** `begin` raises the count, and returns a function that lowers it again. */
      const expect = async (count: Count, begin: () => Promise<() => unknown>): Promise<void> => {
        const before = await read(count);
        const end = await begin();
        t.between(`the count of ${count}, with one more`, await read(count), 1, Infinity);
        await end();
        await t.until(`the count of ${count} falling back to ${before}`, async () => (await read(count)) <= before);
      };
      await expect("running", async () => {
        const running = await t.spawn(t.sh(`exec ${SLEEP}`));
        return () => running.cancel();
      });
      if (t.has("files"))
        await expect("uploads", async () => {
          const id = randomUUID();
          await filesOn(t.own).write({ id, path: `${t.dir}/file`, data: Buffer.from("x"), more: true });
          return () => filesOn(t.own).abortWrite({ id });
        });
      if (t.has("tunnel.reverse") && t.wire.http === "2" && t.wire.protocol !== "grpc-web")
        await expect("tunnels", async () => {
          const { id, port } = await listen(t, onPort(0));
          const leaving = new AbortController();
          await connected(t, { port }, leaving.signal);
          return () => {
            leaving.abort();
            return closeListener(t, id);
          };
        });
    },
  },
];
