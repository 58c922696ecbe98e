import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { ExecRecord, GuestRecord } from "./api.ts";
import { commandLine, elapsed, outcome } from "./wording.ts";

export function Launcher({ guest, start }: { guest?: GuestRecord; start(request: object): void }): VNode {
  const [line, setLine] = useState("");
  const lacks = (verb: "exec" | "terminal"): boolean => !guest?.verbs.includes(verb);
  const run = (event: Event): void => {
    event.preventDefault();
    start({ command: line });
    setLine("");
  };
  return (
    <form class="launcher" onSubmit={run}>
      <label for="command">{guest?.name} $</label>
      <input
        id="command"
        aria-label="Command"
        placeholder="Run a shell command"
        required
        autocomplete="off"
        spellcheck={false}
        value={line}
        onInput={(event) => setLine(event.currentTarget.value)}
      />
      <button type="submit" class="primary" disabled={lacks("exec")}>
        Run
      </button>
      <button type="button" disabled={lacks("terminal")} onClick={() => start({ terminal: true, timeoutMs: null })}>
        New terminal
      </button>
    </form>
  );
}

export function Outcome({ exec }: { exec: ExecRecord }): VNode {
  const { text, tone } = outcome(exec);
  return <span class={`pill ${tone}`}>{text}</span>;
}

export function ExecList(props: { execs: ExecRecord[]; chosen: string; choose(id: string): void }): VNode {
  const { execs, chosen, choose } = props;
  return (
    <section class="execs" aria-label="Executions">
      <h2>
        <span>Status</span>
        <span>Command</span>
        <span>Guest</span>
        <span>Started</span>
        <span>Time</span>
      </h2>
      {execs.map((exec) => (
        <button type="button" key={exec.id} aria-pressed={exec.id === chosen} onClick={() => choose(exec.id)}>
          <Outcome exec={exec} />
          <code>
            {commandLine(exec)} {exec.terminal && <span class="tag">terminal</span>}
          </code>
          <span>{exec.guest}</span>
          <time class="faint" dateTime={exec.createdAt} title={new Date(exec.createdAt).toLocaleString()}>
            {new Date(exec.createdAt).toLocaleTimeString()}
          </time>
          <span class="faint">{elapsed(exec)}</span>
        </button>
      ))}
      {execs.length === 0 && <p class="empty">Nothing has run yet.</p>}
    </section>
  );
}
