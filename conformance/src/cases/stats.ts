import type { Case } from "../case.ts";
import { SLEEP } from "./support/programs.ts";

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
];
