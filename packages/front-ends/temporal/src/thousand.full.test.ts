import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { connect } from "@guestwire/client";
import { agentForTest, folderForTest } from "@guestwire/testing/scoped";
import { expect, onTestFinished, test } from "vitest";
import { startCluster } from "../test/cluster.ts";
import { digest, seq, stored } from "../test/outputs.ts";

const [COMMANDS, AGENTS, WORKERS] = [1000, 10, 3];
/** Each workflow runs this many commands, one after another. */
const IN_A_WORKFLOW = 20;
/** A worker is killed whenever this many more commands have begun, however fast the machine is. */
const COMMANDS_TO_A_KILL = 30;

function jobOf(number: number, ledger: string) {
  // One in fifty prints more than a window, and one in ten more than a result holds.
  const lines = number % 50 === 0 ? 800_000 : number % 10 === 0 ? 20_000 : number % 97;
  const [middle, last, code] = [number + (lines >> 1), number + lines + 1, number % 5];
  const script = `echo ${number} >> ${ledger}; seq ${number} ${middle}; cat >&2; sleep 0.${number % 7}; seq ${middle + 1} ${last}; exit ${code}`;
  return { number, code, options: { script, stdin: `input ${number}\n` }, stdout: () => seq(number, last) };
}

test("1,000 commands on 10 agents run once, with every byte, while their 3 workers are killed", async () => {
  const cluster = await startCluster({ cachedWorkflows: 100 });
  onTestFinished(cluster.stop);
  const folder = folderForTest();
  const ledger = join(folder, "ledger");
  const signed = (): number[] =>
    existsSync(ledger) ? readFileSync(ledger, "utf8").split("\n").slice(0, -1).map(Number) : [];
  const agents = await Promise.all(Array.from({ length: AGENTS }, () => agentForTest()));
  const queueOf = (agent: number): string => `host-${agent % WORKERS}`;
  const startWorker = (host: number) => {
    const guests = agents.flatMap(({ target }, agent) => (agent % WORKERS === host ? [[`vm-${agent}`, target]] : []));
    return cluster.startWorker({
      taskQueue: queueOf(host),
      guests: Object.fromEntries(guests),
      logs: join(folder, queueOf(host)),
    });
  };
  const workers = await Promise.all(Array.from({ length: WORKERS }, (_, host) => startWorker(host)));

  const runBatch = async (batch: number) => {
    const jobs = Array.from({ length: IN_A_WORKFLOW }, (_, index) => jobOf(batch * IN_A_WORKFLOW + index, ledger));
    const agent = batch % AGENTS;
    const calls = jobs.map(({ options }) => ["run", options]);
    const workflow = await cluster.startWorkflow(
      "inTurn",
      queueOf(agent),
      `vm-${agent}`,
      { heartbeatTimeoutMs: 5000 },
      calls,
    );
    const results = await workflow.result();
    for (const [index, { code, options, stdout }] of jobs.entries()) {
      const [result, expected] = [results[index], stdout()];
      expect(result).toMatchObject({ exit: { code }, outputBytes: expected.length + options.stdin.length });
      expect(stored(join(folder, queueOf(agent)), result.executionId)).toEqual([
        digest(expected),
        digest(options.stdin),
      ]);
      if (result.outputBytes > 32 * 1024) expect(result.truncated && expected.endsWith(result.stdoutText)).toBe(true);
      else expect(result).toMatchObject({ truncated: false, stdoutText: expected, stderrText: options.stdin });
    }
    const { events } = await workflow.fetchHistory();
    const isRun = (id): boolean =>
      events[Number(id) - 1].activityTaskScheduledEventAttributes.activityType.name === "guestwireRun";
    return events.filter(
      ({ activityTaskStartedEventAttributes: started }) => started?.attempt > 1 && isRun(started.scheduledEventId),
    ).length;
  };
  let over = false;
  let kills = 0;
  const keepKilling = async (host: number): Promise<void> => {
    for (let next = (host + 1) * COMMANDS_TO_A_KILL; !over; await setTimeout(50)) {
      if (signed().length < next) continue;
      await workers[host].stop();
      kills++;
      workers[host] = await startWorker(host);
      next += WORKERS * COMMANDS_TO_A_KILL;
    }
  };
  const killers = Promise.all(workers.map((_, host) => keepKilling(host)));
  const batches = Array.from({ length: COMMANDS / IN_A_WORKFLOW }, (_, batch) => runBatch(batch));
  const retried = await Promise.all(batches).finally(() => {
    over = true;
    return killers;
  });

  const resumed = retried.reduce((sum, count) => sum + count);
  console.log(`${kills} workers were killed, and ${resumed} commands took more than one attempt`);
  expect(signed().sort((a, b) => a - b)).toEqual(Array.from({ length: COMMANDS }, (_, number) => number));
  expect(kills).toBeGreaterThanOrEqual(20);
  expect(resumed).toBeGreaterThanOrEqual(20);
  for (const { target } of agents) {
    const vm = await connect(target);
    expect(await vm.executions.list().finally(() => vm.close())).toEqual([]);
  }
}, 3_600_000);
