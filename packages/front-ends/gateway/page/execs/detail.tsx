import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { call, type ExecRecord, type GuestRecord, isRefusal } from "../api.ts";
import { LogView } from "../log/view.tsx";
import { usePoll } from "../poll.ts";
import { TerminalView } from "../terminal/view.tsx";
import { commandOf, duration, elapsed, size } from "../wording.ts";
import { State } from "./state.tsx";

const POLL_MS = 1000;

interface Props {
  id: string;
  guests: GuestRecord[];
  changed(): void;
  close(): void;
}

/** One execution: its record, what can be done to it, and its output. */
export function Detail({ id, guests, changed, close }: Props): VNode {
  const { value: exec, error, refresh } = usePoll(() => call<ExecRecord>("GET", `execs/${id}`), POLL_MS, id);
  const [problem, setProblem] = useState("");
  const [showsLog, setShowsLog] = useState(false);
  const [expanded, setExpanded] = useState(false);
  const section = useRef<HTMLElement>(null);
  const question = useRef<HTMLDialogElement>(null);
  // Take the focus unless an input has it: a user who has just run a command may want to type the next one.
  useEffect(() => void (document.activeElement instanceof HTMLInputElement || section.current?.focus()), []);

  const act = (name: string, action: Promise<unknown>): void => {
    setProblem("");
    action.catch(({ message }: Error) => setProblem(`${name} failed: ${message}`)).finally(reload);
  };
  const reload = (): void => {
    refresh();
    changed();
  };
  const closeButton = (
    <button type="button" class="close" aria-label="Close" title="Close" onClick={close}>
      ×
    </button>
  );
  const frame = { class: "detail panel", "aria-label": "Output", tabIndex: -1, ref: section };
  if (!exec || isRefusal(error, 404)) {
    return (
      <section {...frame}>
        <div class="toolbar title">{closeButton}</div>
        <p class="empty">{error?.message}</p>
      </section>
    );
  }
  const finished = exec.finishedAt !== null;
  return (
    <section {...frame} onClickCapture={ignoreSecondClickOnDanger}>
      <div class="toolbar title">
        <State exec={exec} guests={guests} />
        <code title={commandOf(exec)}>{commandOf(exec)}</code>
        <button type="button" class="expand" aria-pressed={expanded} onClick={() => setExpanded(!expanded)}>
          Expand
        </button>
        {closeButton}
      </div>
      <div class="toolbar about">
        <Facts exec={exec} />
        {exec.terminal && (
          <button type="button" aria-pressed={showsLog} onClick={() => setShowsLog(!showsLog)}>
            Log
          </button>
        )}
        <button type="button" onClick={() => act("The download", download(id))}>
          Download
        </button>
        {/* Cancel and Delete are both always shown, so that a second click on one never lands on the other. */}
        <button
          type="button"
          data-danger
          disabled={finished}
          onClick={() => act("Cancel", call("POST", `execs/${id}/cancel`))}
        >
          Cancel
        </button>
        <button type="button" disabled={!finished} onClick={() => question.current?.showModal()}>
          Delete
        </button>
      </div>
      <dialog ref={question} aria-labelledby="question">
        <form method="dialog">
          <p id="question">
            Delete this execution in {exec.guest}, and its log of {size(exec.outputBytes)}? That cannot be undone.
          </p>
          <code>{commandOf(exec)}</code>
          <button type="submit">Keep it</button>
          <button
            type="submit"
            data-danger
            class="failed"
            onClick={() => act("Delete", call("DELETE", `execs/${id}`).then(close))}
          >
            Delete for good
          </button>
        </form>
      </dialog>
      {problem && (
        <p class="notice failed" role="alert">
          {problem}
        </p>
      )}
      <Notices exec={exec} guest={guests.find(({ name }) => name === exec.guest)} />
      {exec.terminal && !showsLog ? <TerminalView exec={exec} onExit={reload} /> : <LogView exec={exec} />}
    </section>
  );
}

/**
 * Ignores the second click of a double click on a destructive button. The first click may have opened this view or its
 * dialog, and so put that button under the pointer.
 */
function ignoreSecondClickOnDanger(event: MouseEvent): void {
  if (event.detail < 2 || !(event.target as Element).matches("[data-danger]")) return;
  event.preventDefault();
  event.stopPropagation();
}

/** The browser streams the download to disk, so the log is never in the page's memory. */
async function download(id: string): Promise<void> {
  const { path } = await call<{ path: string }>("POST", `execs/${id}/log/link`);
  Object.assign(document.createElement("a"), { href: `.${path}`, download: "" }).click();
}

function Facts({ exec }: { exec: ExecRecord }): VNode {
  const { guest, createdAt, finishedAt, timeoutMs, pid, user, cwd, labels, outputBytes, truncated, masked } = exec;
  const summary = [
    guest,
    new Date(createdAt).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" }),
    finishedAt === null && timeoutMs ? `${elapsed(exec)} of at most ${duration(timeoutMs)}` : elapsed(exec),
    size(outputBytes),
    truncated && "some output is missing",
    masked && "secrets masked",
  ];
  const rest = [
    pid && `pid ${pid}`,
    user && `user ${user}`,
    cwd,
    ...Object.entries(labels).map((pair) => pair.join("=")),
  ];
  return (
    <details class="faint">
      <summary>{summary.filter(Boolean).join(" · ")}</summary>
      <pre>{`${commandOf(exec)}\n${[...rest, `id ${exec.id}`].filter(Boolean).join(" · ")}`}</pre>
    </details>
  );
}

function Notices({ exec, guest }: { exec: ExecRecord; guest: GuestRecord | undefined }): VNode {
  const { id, finishedAt, failure, outputLeftOpen, filterLeftRunning } = exec;
  return (
    <>
      {finishedAt === null && (!guest || guest.state === "down") && (
        <p class="notice unknown" role="alert" title={guest?.problem ?? undefined}>
          The guest {exec.guest} is {guest ? "down" : "gone"}, so it is not known whether this still runs.
        </p>
      )}
      {failure && <p class="notice failed">{failure.message}</p>}
      {outputLeftOpen && (
        <p class="notice">
          Children were left running{filterLeftRunning && ", and one may be holding output back"}. To see what they
          print, run <code>guestwire logs {id}</code> against this guest.
        </p>
      )}
    </>
  );
}
