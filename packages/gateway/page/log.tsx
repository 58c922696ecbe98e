import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { openEvents } from "./api.ts";
import { size } from "./wording.ts";

const MAX_CHARS = 1_000_000;
const MAX_PIECES = 5000;
const REOPEN_MS = 2000;
// biome-ignore lint/suspicious/noControlCharactersInRegex: colours and cursor moves mean nothing outside a terminal
const CONTROL_SEQUENCE = /\x1b\[[0-?]*[ -/]*[@-~]/g;

/** A stored log, and then the live one. Output is only ever set as text. */
export function Log({ id, onExit }: { id: string; onExit(): void }): VNode {
  const element = useRef<HTMLPreElement>(null);
  useEffect(() => follow(id, element.current as HTMLPreElement, onExit), [id]);
  return <pre class="log" role="log" ref={element} />;
}

function follow(id: string, pre: HTMLPreElement, onExit: () => void): () => void {
  let chars = 0;
  let drawing = false;
  const add = (className: string, textContent: string): void => {
    // Measured once a frame, since each measure lays the whole log out.
    if (!drawing) {
      const atEnd = pre.scrollHeight - pre.scrollTop - pre.clientHeight < 40;
      drawing = true;
      requestAnimationFrame(() => {
        drawing = false;
        if (atEnd) pre.scrollTop = pre.scrollHeight;
      });
    }
    pre.append(Object.assign(document.createElement("span"), { className, textContent }));
    chars += textContent.length;
    while (pre.firstChild && (chars > MAX_CHARS || pre.childElementCount > MAX_PIECES)) {
      chars -= pre.removeChild(pre.firstChild).textContent?.length ?? 0;
    }
  };

  const events = openEvents(id);
  let stopNext: (() => void) | undefined;
  let reopening: ReturnType<typeof setTimeout> | undefined;
  for (const stream of ["stdout", "stderr"]) {
    events.addEventListener(stream, ({ data }) => add(stream, JSON.parse(data).data.replace(CONTROL_SEQUENCE, "")));
  }
  events.addEventListener("gap", ({ data }) => {
    const { missingBytes, sizeUnknown } = JSON.parse(data);
    add("gap", sizeUnknown ? "[any further output was lost]\n" : `[${size(missingBytes)} no longer kept]\n`);
  });
  events.addEventListener("exit", () => {
    events.close();
    onExit();
  });
  // It resumes by itself after a cut, but gives up at an HTTP error, such as a proxy's while the gateway restarts.
  events.addEventListener("error", () => {
    if (events.readyState !== events.CLOSED) return;
    reopening = setTimeout(() => {
      pre.replaceChildren();
      stopNext = follow(id, pre, onExit);
    }, REOPEN_MS);
  });
  return () => {
    events.close();
    clearTimeout(reopening);
    stopNext?.();
  };
}
