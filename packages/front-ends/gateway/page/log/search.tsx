import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { MAX_SEARCH_CHARACTERS } from "../../src/logs/limits.ts";
import { call, type Line } from "../api.ts";

export interface Found {
  text: string;
  sequence: number;
}

const END = Number.MAX_SAFE_INTEGER;

/** Searches the whole stored log, in the gateway. It begins at the start, or at the end if it goes backwards. */
export function LogSearch({ id, found, show }: { id: string; found?: Found; show(found?: Found): void }): VNode {
  const [text, setText] = useState("");
  const [message, setMessage] = useState("");
  const search = useRef(new AbortController());
  useEffect(() => () => search.current.abort(), []);

  const find = async (backwards: boolean): Promise<void> => {
    if (!text) return;
    search.current.abort();
    search.current = new AbortController();
    const { signal } = search.current;
    const ask = async (start: object): Promise<Line | null> =>
      (await call<{ line: Line | null }>("GET", `execs/${id}/log/search`, { query: { text, ...start }, signal })).line;
    setMessage("Searching…");
    try {
      const next = found && (await ask(backwards ? { before: found.sequence } : { from: found.sequence + 1 }));
      const line = next ?? (await ask(backwards ? { before: END } : { from: 0 }));
      setMessage(!line ? "Not found" : next === null ? `Went on from the ${backwards ? "end" : "start"}` : "");
      show(line ? { text, sequence: line.sequence } : undefined);
    } catch (error) {
      if (!signal.aborted) setMessage((error as Error).message);
    }
  };
  const edit = (typed: string): void => {
    search.current.abort();
    setText(typed);
    setMessage("");
    show(undefined);
  };
  return (
    <search>
      <input
        type="search"
        aria-label="Search the log"
        placeholder="Search the log"
        maxLength={MAX_SEARCH_CHARACTERS}
        autocapitalize="off"
        value={text}
        onInput={(event) => edit(event.currentTarget.value)}
        onKeyDown={(event) => event.key === "Enter" && find(event.shiftKey)}
      />
      <button type="button" aria-label="Previous match" title="Previous match (Shift+Enter)" onClick={() => find(true)}>
        ↑
      </button>
      <button type="button" aria-label="Next match" title="Next match (Enter)" onClick={() => find(false)}>
        ↓
      </button>
      <span class="faint" role="status">
        {message}
      </span>
    </search>
  );
}
