import type { VNode } from "preact";
import { call, type ExecRecord } from "./api.ts";
import { Outcome } from "./execs.tsx";
import { Log } from "./log.tsx";
import { usePoll } from "./poll.ts";
import { TerminalView } from "./terminal.tsx";
import { commandLine, size } from "./wording.ts";

const POLL_MS = 2000;

interface Props {
  id: string;
  /** Shows the failure of an action, if it has one. */
  act(action: Promise<unknown>): void;
  close(): void;
}

export function Detail({ id, act, close }: Props): VNode {
  const { value: exec, error, refresh } = usePoll(() => call<ExecRecord>("GET", `execs/${id}`), POLL_MS, id);
  if (!exec)
    return (
      <section class="detail">
        <p class="empty">{error?.message}</p>
      </section>
    );
  const { guest, pid, cwd, outputBytes, truncated, masked, outputLeftOpen, failure, finishedAt } = exec;
  const facts = [
    guest,
    pid && `pid ${pid}`,
    cwd,
    ...Object.entries(exec.labels).map(([key, value]) => `${key}=${value}`),
    size(outputBytes),
    truncated && "some output is missing",
    masked && "secrets masked",
  ];
  return (
    <section class="detail" aria-label="Output">
      <div class="bar">
        <Outcome exec={exec} />
        <code title={commandLine(exec)}>{commandLine(exec)}</code>
        <span class="faint">{facts.filter(Boolean).join(" · ")}</span>
        {finishedAt === null ? (
          <button type="button" class="danger" onClick={() => act(call("POST", `execs/${id}/cancel`).then(refresh))}>
            Cancel
          </button>
        ) : (
          <button type="button" onClick={() => act(call("DELETE", `execs/${id}`).then(close))}>
            Delete
          </button>
        )}
      </div>
      {failure && <p class="problem notice">{failure.message}</p>}
      {outputLeftOpen && (
        <p class="notice">
          Children were left running{exec.filterLeftRunning && ", and one may be holding output back"}. To see what they
          print, run <code>guestwire logs {id}</code> against this guest.
        </p>
      )}
      {exec.terminal ? <TerminalView id={id} onExit={refresh} /> : <Log id={id} onExit={refresh} />}
    </section>
  );
}
