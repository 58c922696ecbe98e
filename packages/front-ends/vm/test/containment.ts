// Tests that a command cannot take the agent down or leave anything behind, whichever init started the agent.
import { afterEach, beforeEach, describe, expect, test } from "vitest";
import type { QemuVM } from "../src/index.ts";
import { countProcesses, PATIENTLY, processes, sh } from "./guest.ts";

const MiB = 1 << 20;
/**
 * A program that fills one buffer of nearly all the guest's memory. The kernel would refuse to allocate a larger one.
 */
const HOG = {
  command: "sh",
  args: ["-c", "read _ kib _ </proc/meminfo; exec dd if=/dev/zero of=/dev/null count=1 bs=$((kib - 4096))k"],
};
const KILLED = { kind: "signaled", signal: "SIGKILL", signalNumber: 9 };

export function describeContainment(guest: () => QemuVM): void {
  describe("containment", () => {
    let vm: QemuVM;
    let instanceId: string;
    let servingPid: number;
    beforeEach(async () => {
      vm = guest();
      ({ instanceId } = await vm.refreshInfo());
      servingPid = (await vm.stats()).agent.pid;
    });
    afterEach(async () => {
      expect((await vm.refreshInfo()).instanceId, "the same agent still answers").toBe(instanceId);
      expect((await vm.stats()).agent.pid, "from the same serving process").toBe(servingPid);
    });

    test("each execution has a cgroup", () => {
      expect(vm.info.treeTracking).toBe("cgroup");
    });

    test("a memory hog under a limit is out of memory", async () => {
      const { exit, record } = await vm.exec({ ...HOG, limits: { memoryBytes: 32 * MiB } });
      expect({ exit, cause: record.cause }).toEqual({ exit: KILLED, cause: "out_of_memory" });
      // Linux measures a cgroup's peak from 5.19 on.
      const [major, minor] = (await sh(vm, "uname -r")).split(".").map(Number);
      if (major === 5 && minor < 19) expect(record.usage?.peakMemoryBytes).toBeNull();
      else expect(record.usage?.peakMemoryBytes).toBeGreaterThan(24 * MiB);
    });

    test("a memory hog with no limit dies in place of the agent, whose code stays in memory", async () => {
      const sum = "/^[0-9a-f]+-/ { code = $2 ~ /^r-/ && $6 ~ /^.opt/ } code && /^Rss/ { n += $2 } END { print n }";
      const residentCode = async () => Number(await sh(vm, `awk '${sum}' /proc/${servingPid}/smaps`));
      const before = await residentCode();
      const { exit, record } = await vm.exec(HOG);
      expect({ exit, cause: record.cause }).toEqual({ exit: KILLED, cause: "out_of_memory" });
      expect(before).toBeGreaterThan(0);
      expect(await residentCode()).toBeGreaterThanOrEqual(before);
    });

    test("a process bomb is held by its limit, and killed whole", async () => {
      // A shell exits when a fork fails, so the bomb is awk, which goes on trying.
      const bomb = `BEGIN { while (1) if (system("exec awk -f /tmp/bomb.awk &") != 0) system("") }`;
      await sh(vm, "cat > /tmp/bomb.awk", { stdin: bomb });
      const child = await vm.spawn({
        command: "sh",
        args: ["-c", "while :; do awk -f /tmp/bomb.awk; done 2>/dev/null"],
        limits: { pids: 20, cpus: 0.2 },
      });
      const cgroup = `/sys/fs/cgroup${await sh(vm, `sed -n s/^0:://p /proc/${child.pid}/cgroup`)}`;
      await expect.poll(() => sh(vm, `cat ${cgroup}/pids.events`), PATIENTLY).toMatch(/^max [1-9]/);
      expect(Number(await sh(vm, `cat ${cgroup}/pids.current`))).toBeLessThanOrEqual(20);
      expect(await child.cancel()).toMatchObject({ status: "cancelled", survivors: [], hasSurvivors: false });
      await expect.poll(() => countProcesses(vm, "awk"), PATIENTLY).toBe(0);
      await expect.poll(() => sh(vm, `test -e ${cgroup} || echo removed`), PATIENTLY).toBe("removed");
    });

    test("a daemon that double-forks and clears its environment dies at the timeout", async () => {
      const daemon = "echo $$; exec /bin/sleep 1000 >&- 2>&-";
      const args = ["-c", `(setsid env -i /bin/sh -c '${daemon}' &); exec /bin/sleep 1000`];
      const error = await vm.exec({ command: "sh", args, timeoutMs: 15_000 }).catch((failure) => failure);
      expect(error.code).toBe("TIMED_OUT");
      const { stdout, record } = error.detail.result;
      expect(record.killed).toContainEqual({ pid: Number(Buffer.from(stdout)), name: "sleep" });
      await expect.poll(() => countProcesses(vm, "sleep"), PATIENTLY).toBe(0);
    });

    test("a command does not inherit the agent's immunity", async () => {
      const scoreOf = async (pid) => Number(await sh(vm, `cat /proc/${pid}/oom_score_adj`));
      expect(await scoreOf(servingPid)).toBeLessThan(0);
      expect(await scoreOf("$PPID"), "the keeper goes last").toBeLessThanOrEqual(await scoreOf(servingPid));
      expect(await scoreOf("self")).toBe(0);
    });

    test("the agent may open many descriptors, and a command its default number", async () => {
      for (const pid of [servingPid, "$PPID"])
        expect(await sh(vm, `grep 'open files' /proc/${pid}/limits`)).toMatch(/ 524288 +524288 /);
      expect(await sh(vm, "ulimit -S -n")).toBe("65536");
    });

    test("a command's environment holds nothing of the bundle", async () => {
      const { stdout } = await vm.exec({ command: "env" });
      const names = Buffer.from(stdout).toString().match(/^\w+/gm);
      expect(names?.sort()).toEqual(["GUESTWIRE_EXECUTION", "HOME", "LANG", "LOGNAME", "PATH", "SHELL", "USER"]);
    });

    test("500 orphans leave no zombie", async () => {
      const orphans = "for _ in $(seq 50); do (sleep 0.1 &); done >/dev/null 2>&1";
      await Promise.all(Array.from({ length: 10 }, () => sh(vm, orphans)));
      const left = async () => (await processes(vm)).filter(({ name, state }) => state === "Z" || name === "sleep");
      await expect.poll(left, PATIENTLY).toEqual([]);
    });

    test("a signal for a finished execution never reaches the next holder of its pid", async () => {
      const { record } = await vm.exec({ command: "true" });
      // Gives the same pid to an unrelated process, which also leads a session and a process group with that number. It
      // loops, because another process may take the pid first.
      const takePid = `until echo ${Number(record.pid) - 1} > /proc/sys/kernel/ns_last_pid
        setsid sleep 1000 & [ $! = ${record.pid} ]; do kill $!; done; echo taken; wait`;
      const stranger = await vm.spawn({ command: "sh", args: ["-c", takePid] });
      await stranger.stdout.getReader().read();
      const holder = async () => (await processes(vm)).find(({ pid }) => pid === record.pid);
      await expect.poll(holder, PATIENTLY).toMatchObject({ name: "sleep", state: "S" });
      for (const scope of ["process", "process-group", "tree"] as const) {
        expect(await vm.executions.kill(record.id, "SIGKILL", { scope })).toBe(false);
      }
      await vm.executions.cancel(record.id);
      expect(await holder()).toMatchObject({ name: "sleep", state: "S" });
      await stranger.cancel();
    });
  });
}
