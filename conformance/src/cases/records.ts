// Checks the calls of the "records" capability: List with its filters and pages, Wait, and Release.
import { Status } from "@guestwire/protocol";
import type { Case } from "../case.ts";
import { GATE, gone, lineIn, longGrace, meanwhile, openGate, range, SLEEP } from "./support/programs.ts";
import { start } from "./support/reader.ts";
import { code, recordWhen, spawnOwned } from "./support/records.ts";

export const records: Case[] = [
  {
    name: "records/list-selects",
    rules: ["11.2"],
    needs: ["records"],
    async run(t) {
      const labels = { case: t.id() };
      const [exited, failed] = [t.id(), t.id()];
      await t.process.exec({ command: "true", id: exited, labels: { ...labels, role: "a" } });
      const { id: running } = await spawnOwned(t, { ...t.sh(SLEEP), labels: { ...labels, role: "" } });
      await t.rejects("a missing program", t.process.exec({ command: `${t.dir}/missing`, id: failed, labels }));
      const queries: [Status[], Record<string, string>, string[]][] = [
        [[], {}, [exited, running, failed]],
        [[Status.RUNNING], {}, [running]],
        [[Status.FAILED, Status.EXITED], {}, [exited, failed]],
        [[], { role: "a" }, [exited]],
        [[], { role: "" }, [running]],
        [[Status.RUNNING], { role: "a" }, []],
        [[], { constructor: "x" }, []],
      ];
      for (const [statuses, more, ids] of queries) {
        const page = await t.process.list({ statuses, labels: { ...labels, ...more } });
        const what = `the list for ${JSON.stringify([statuses.map((status) => Status[status]), more])}`;
        t.like(what, page, { records: ids.map((id) => ({ id, labels })), nextPageToken: "" });
      }
    },
  },
  {
    name: "records/list-pages",
    rules: ["11.2"],
    needs: ["records"],
    async run(t) {
      const labels = { case: t.id() };
      const ids = range(1, 7).map(() => t.id());
      ids.sort().reverse();
      for (const id of ids) await t.process.exec({ command: "true", id, labels });
      const listed: string[] = [];
      let pageToken = "";
      do {
        const page = await t.process.list({ labels, pageSize: 3, pageToken });
        t.between("the size of a page", page.records.length, 0, 3);
        listed.push(...page.records.map(({ id }) => id));
        // Releasing the listed records breaks a page token that is an index, or that needs its last record to exist.
        for (const { id } of page.records) if (ids.includes(id)) await t.process.release({ id });
        pageToken = page.nextPageToken;
      } while (pageToken && listed.length <= ids.length);
      t.equal("the ids of all pages", listed, ids);
    },
  },
  {
    name: "records/wait",
    rules: ["11.3"],
    needs: ["records"],
    async run(t) {
      const { id } = await spawnOwned(t, t.sh(`${GATE}; echo unread; exit 3`));
      const began = performance.now();
      t.like("a wait that runs out", await t.process.wait({ id, waitMs: 200 }), { record: { status: Status.RUNNING } });
      t.between("the time waited", performance.now() - began, 180, Infinity);
      const [{ record }] = await Promise.all([t.process.wait({ id, waitMs: t.limits.maxWaitMs }), openGate(t)]);
      t.like("a wait to the end", record, { status: Status.EXITED, exit: code(3), acknowledged: 0n });
    },
  },
  {
    name: "records/wait-until-exit",
    rules: ["11.3"],
    needs: ["records"],
    async run(t) {
      const { id } = await spawnOwned(t, t.sh(`${SLEEP} & ${GATE}; exit 3`));
      const wait = t.process.wait({ id, untilExit: true, waitMs: t.limits.maxWaitMs });
      const [{ record }] = await Promise.all([t.within("the wait", wait), openGate(t)]);
      t.like("the record while a child holds the output", record, { status: Status.RUNNING, exit: code(3) });
    },
  },
  {
    name: "records/release-waits-for-survivors",
    rules: ["11.4", "5.10"],
    needs: ["records"],
    async run(t) {
      const id = t.id();
      await t.process.exec({ ...t.sh(`(exec >/dev/null 2>&1; ${GATE}) & echo $! > child`), id });
      await t.rejects("Release while a child lives", t.process.release({ id }), "INVALID_STATE");
      await openGate(t);
      await gone(t, "the child", await lineIn(t, "child"));
      await recordWhen(t, "a record without survivors", id, ({ hasSurvivors }) => !hasSurvivors);
      await t.process.release({ id });
    },
  },
  {
    name: "records/list-while-records-change",
    rules: ["11.2"],
    needs: ["records"],
    async run(t) {
      const labels = { case: t.id() };
      const running = await spawnOwned(t, { ...t.sh(`exec ${SLEEP}`), labels });
      const ids = [running.id, t.id(), t.id()] as const;
      for (const id of ids.slice(1)) await t.process.exec({ command: "true", id, labels });
      const listed: string[] = [];
      let pageToken = "";
      do {
        const page = await t.process.list({ labels, pageSize: 1, pageToken });
        listed.push(...page.records.map(({ id }) => id));
        // The oldest record is now the last to have ended, and a new one joins the list.
        if (!pageToken) await t.process.cancel({ id: running.id });
        if (!pageToken) await t.process.exec({ command: "true", id: t.id(), labels });
        pageToken = page.nextPageToken;
      } while (pageToken && listed.length <= 4);
      t.equal("the first ids of all pages", listed.slice(0, 3), [...ids]);
      t.equal("the count of ids that came twice", listed.length - new Set(listed).size, 0);
      await t.process.release({ id: ids[1] });
      const { records } = await t.process.list({ labels });
      t.equal(
        "the first ids after a Release",
        records.slice(0, 2).map(({ id }) => id),
        [ids[0], ids[2]],
      );
    },
  },
  {
    name: "records/wait-through-a-stop",
    rules: ["11.3", "11.1"],
    needs: ["records"],
    async run(t) {
      const reader = await start(t, { ...t.sh(`trap "" TERM; echo ready; exec ${SLEEP}`), killGraceMs: longGrace(t) });
      const { id } = reader;
      await reader.untilText("ready\n");
      const waits = [false, true].map((untilExit) => meanwhile(t.process.wait({ id, untilExit })));
      await t.process.cancel({ id, noWait: true });
      const atOnce = await t.within("a wait of 0", t.process.wait({ id, waitMs: 0 }));
      t.like("its record", atOnce.record, { status: Status.CANCELLING });
      await t.process.cancel({ id, killGraceMs: 0 });
      const [final, exited] = await t.within("both waits", Promise.all(waits));
      t.like("a wait that began before the stop", final?.record, { status: Status.CANCELLED });
      t.ok("a wait until the exit has one", exited?.record?.exit, exited);
    },
  },
  {
    name: "records/exit-is-not-the-end",
    rules: ["11.3", "11.4"],
    needs: ["records"],
    async run(t) {
      const { id } = await spawnOwned(t, t.sh(`(${GATE}; echo unread) & exit 3`));
      await recordWhen(t, "the exit", id, ({ exit }) => exit);
      const waiting = meanwhile(t.process.wait({ id }));
      await t.within("a wait until an exit that has come already", t.process.wait({ id, untilExit: true }));
      await t.rejects("Release while a child holds the output", t.process.release({ id }), "INVALID_STATE");
      await openGate(t);
      t.like("a wait to the end", await waiting, { record: { status: Status.EXITED, outputBytes: 7n } });
      await recordWhen(t, "a record without survivors", id, ({ hasSurvivors }) => !hasSurvivors);
      await t.process.release({ id });
      await t.rejects("Get after a Release with output unread", t.process.get({ id }), "EXPIRED");
    },
  },
  {
    name: "records/wait-until-an-exit-that-never-comes",
    rules: ["11.3"],
    needs: ["records"],
    async run(t) {
      const id = t.id();
      await t.rejects("a missing program", t.process.exec({ command: `${t.dir}/missing`, id }));
      const { record } = await t.within("a wait until its exit", t.process.wait({ id, untilExit: true }));
      t.like("the record", record, { status: Status.FAILED, exit: undefined });
    },
  },
];
