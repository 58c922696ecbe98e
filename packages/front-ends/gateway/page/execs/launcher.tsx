import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { call, type ExecRecord, type GuestRecord, Refusal, randomKey } from "../api.ts";
import { goTo } from "../route.ts";
import { holdKeysForNewTerminal } from "../terminal/type-ahead.ts";

interface Props {
  guests: GuestRecord[];
  /** The guest by which the list is filtered, or "" for all guests. */
  shownGuest: string;
  changed(): void;
}

/** The form that starts commands and terminals. If the chosen guest is removed, it never picks another by itself. */
export function Launcher({ guests, shownGuest, changed }: Props): VNode {
  const [target, setTarget] = useState(shownGuest || (guests.length === 1 ? (guests[0]?.name ?? "") : ""));
  const [line, setLine] = useState("");
  const [problem, setProblem] = useState("");
  const [busy, setBusy] = useState(false);
  /** A start that got no answer. Repeating it uses the same idempotency key, so it does not run twice. */
  const unanswered = useRef<{ request: string; key: string } | undefined>(undefined);
  useEffect(() => setTarget((last) => shownGuest || last), [shownGuest]);

  const start = async (body: { command?: string; terminal?: true; timeoutMs?: null }): Promise<void> => {
    if (busy) return;
    if (!target) return setProblem("Choose a guest to run it in.");
    const request = JSON.stringify([target, body]);
    if (unanswered.current?.request !== request) unanswered.current = { request, key: randomKey() };
    const headers = { "idempotency-key": unanswered.current.key };
    const passKeysTo = body.terminal && holdKeysForNewTerminal();
    setBusy(true);
    setProblem("");
    try {
      const { id } = await call<ExecRecord>("POST", `guests/${target}/execs`, { body, headers });
      unanswered.current = undefined;
      setLine((typed) => (typed === body.command ? "" : typed));
      passKeysTo?.(id);
      goTo({ exec: id, before: "" });
    } catch (error) {
      passKeysTo?.(undefined);
      const { message } = error as Error;
      const gone = error instanceof Refusal && error.status === 404;
      if (gone) setProblem(`Not started: the guest ${target} has been removed. Choose another.`);
      else if (error instanceof Refusal) setProblem(`Not started: ${message}`);
      else setProblem(`${message} It may not have started. Try again: it will not run twice.`);
    }
    setBusy(false);
    changed();
  };
  const run = (event: Event): void => {
    event.preventDefault();
    void start({ command: line });
  };
  const guest = guests.find(({ name }) => name === target);
  const lacks = (verb: "exec" | "terminal"): boolean => guest?.state === "up" && !guest.verbs.includes(verb);
  return (
    <form class="launcher" aria-label="Start" aria-busy={busy} onSubmit={run}>
      <select aria-label="Run in" value={target} onChange={(event) => setTarget(event.currentTarget.value)}>
        {!guest && (
          <option key={target} value={target}>
            {target ? `${target} (removed)` : "Run in…"}
          </option>
        )}
        {guests.map(({ name, state }) => (
          <option key={name} value={name}>
            {state === "down" ? `${name} (down)` : name}
          </option>
        ))}
      </select>
      <input
        aria-label="Command"
        placeholder="Run a shell command"
        required
        autocomplete="off"
        autocapitalize="off"
        autocorrect="off"
        spellcheck={false}
        value={line}
        onInput={(event) => setLine(event.currentTarget.value)}
      />
      <button type="submit" class="primary" disabled={lacks("exec")}>
        Run
      </button>
      <button
        type="button"
        disabled={lacks("terminal")}
        // The second click of a double click has a `detail` of 2. It must not take the focus from the new terminal.
        onMouseDown={(event) => event.detail > 1 && event.preventDefault()}
        onClick={(event) => event.detail > 1 || start({ terminal: true, timeoutMs: null })}
      >
        New terminal
      </button>
      {problem && (
        <p class="failed" role="alert">
          {problem}
        </p>
      )}
    </form>
  );
}
