import type { Fault } from "./fault.ts";
import { after, before, importing, replacing } from "./harness/edits.ts";

const OUTPUT_IS_READ = { file: "output.go", text: "data = data[:size]\n" };
const PIPES_ARE_MADE = { file: "launch.go", text: "ours, theirs, err := makePipes(r.MergeStderr)\n" };
const STREAM_BEGINS = {
  file: "stream.go",
  text: "acknowledges := isOwner && r.AckMode != pb.AckMode_ACK_MODE_MANUAL\n",
};

/** Faults in how output reaches its readers. */
export const outputFaults: Fault[] = [
  {
    name: "treats streamed stderr as text",
    rule: "8.1",
    caughtBy: "output/every-byte-value-streamed",
    edits: [
      after(
        OUTPUT_IS_READ,
        `if e.result == nil && pipe.stream == pb.OutputStream_OUTPUT_STREAM_STDERR {
          data = []byte(validText(string(data)))
        }`,
      ),
    ],
  },
  {
    name: "breaks long lines",
    rule: "8.1",
    caughtBy: "output/long-lines-on-both-streams-at-once",
    edits: [
      after(
        OUTPUT_IS_READ,
        `if e.log.end() > 65536 && !slices.Contains(data, 10) {
          data = append(data, 10)
        }`,
      ),
      importing("output.go", "slices"),
    ],
  },
  {
    name: "stops reading stderr when stdout closes",
    rule: "8.1",
    caughtBy: "output/one-stream-outlasts-the-other",
    edits: [
      after(
        OUTPUT_IS_READ,
        `if pipe.stream == pb.OutputStream_OUTPUT_STREAM_STDERR && e.pipes[0].closed && !e.exited() {
          return
        }`,
      ),
    ],
  },
  {
    name: "merges two pipes afterwards",
    rule: "8.2",
    caughtBy: "output/merged-streams-share-a-pipe",
    edits: [
      before(
        PIPES_ARE_MADE,
        `if r.MergeStderr {
          r.MergeStderr = false
          defer func() { e.pipes[1].stream = e.pipes[0].stream }()
        }`,
      ),
    ],
  },
  {
    name: "merges only for Exec",
    rule: "8.2",
    caughtBy: "output/merged-when-streamed",
    edits: [
      before(
        PIPES_ARE_MADE,
        `if e.result == nil {
          r.MergeStderr = false
        }`,
      ),
    ],
  },
  {
    name: "holds back half of a character",
    rule: "8.3",
    caughtBy: "output/every-write-at-once",
    edits: [
      before(
        { file: "stream.go", text: "if r.cursor < until {\n" },
        `if data := e.log.own.data; !e.final() && len(data) > 0 && data[len(data)-1] > 127 {
          return nil
        }`,
      ),
    ],
  },
  {
    name: "sends a late reader the exit after all output",
    rule: "8.4",
    caughtBy: "output/exit-among-the-output",
    edits: [
      replacing(
        { file: "stream.go", text: "if e.exited() && !r.exitSent {" },
        "if e.exited() && !r.exitSent && !(r.cursor < until) {",
      ),
    ],
  },
  {
    name: "tags the rest of a piece as stdout",
    rule: "8.8",
    caughtBy: "output/cursor-counts-both-streams",
    edits: [
      after(
        { file: "log.go", text: "last := first + 1\n" },
        `if first > 0 && s.streams[first-1] == s.streams[first] && most-first < 10 {
          return &pb.Output{Stream: 1, Cursor: cursor + 1, Data: s.data[first:last]}, nil
        }`,
      ),
    ],
  },
  {
    name: "takes an observer that leaves for the owner",
    rule: "8.8",
    caughtBy: "output/readers-come-and-go",
    edits: [
      after(
        STREAM_BEGINS,
        `defer func() {
          if !isOwner && e.result == nil && e.owner.abandonAfter == 0 {
            e.stop(pb.StopCause_STOP_CAUSE_ABANDONED, e.grace)
          }
        }()`,
      ),
    ],
  },
  {
    name: "keeps no history of an Exec",
    rule: "8.8",
    caughtBy: "output/observer-of-an-exec",
    edits: [
      before(
        { file: "execution.go", text: "e.startedAt = time.Now()\n" },
        `if exec != nil {
          e.log.retain = 0
        }`,
      ),
    ],
  },
];
