import type { Fault } from "./fault.ts";
import { after, before, importing } from "./harness/edits.ts";

const KEY_IS_CHECKED = { file: "owner.go", text: "if e.record.Attached && key != e.owner.key {" };
const STREAM_BEGINS = {
  file: "stream.go",
  text: "acknowledges := isOwner && r.AckMode != pb.AckMode_ACK_MODE_MANUAL\n",
};

/** Faults in telling the owner from other callers. */
export const ownerFaults: Fault[] = [
  {
    name: "compares keys without their case",
    rule: "10.2",
    caughtBy: "owner/keys-that-look-alike",
    edits: [
      before(
        KEY_IS_CHECKED,
        `if strings.EqualFold(key, e.owner.key) {
          key = e.owner.key
        }`,
      ),
      importing("owner.go", "strings"),
    ],
  },
  {
    name: "refuses only older epochs",
    rule: "10.2",
    caughtBy: "owner/refused-calls-change-nothing",
    edits: [
      before(
        { file: "owner.go", text: "if epoch != 0 && epoch != e.record.OwnerEpoch {" },
        `if epoch > e.record.OwnerEpoch {
          return nil
        }`,
      ),
    ],
  },
  {
    name: "acknowledges before it checks the key",
    rule: "10.2",
    caughtBy: "owner/refused-calls-change-nothing",
    edits: [
      before(
        { file: "calls.go", text: "if err := cmp.Or(e.admitOwner(ctx, r.OwnerKey, r.OwnerEpoch), e.checkCursor" },
        `if r.Cursor <= e.log.end() {
          e.acknowledge(r.Cursor)
        }`,
      ),
    ],
  },
  {
    name: "lets anyone in once the stream has closed",
    rule: "10.1",
    caughtBy: "owner/stays-without-a-stream",
    edits: [
      before(
        KEY_IS_CHECKED,
        `if e.owner.endStream != nil && e.owner.calls == 0 {
          key = e.owner.key
        }`,
      ),
    ],
  },
  {
    name: "forgets the newest stream when an old one ends",
    rule: "10.3",
    caughtBy: "owner/redials-again-and-again",
    edits: [
      after(
        STREAM_BEGINS,
        `defer func() {
          if isOwner {
            e.owner.endStream = nil
          }
        }()`,
      ),
    ],
  },
  {
    name: "ignores the key of a repeated start",
    rule: "10.5",
    caughtBy: "owner/repeated-start",
    edits: [before({ file: "registry.go", text: "switch {\n\tcase e.barred:" }, "request.OwnerKey = e.owner.key")],
  },
  {
    name: "ignores the cursor of a repeated start",
    rule: "10.5",
    caughtBy: "owner/repeated-start-from-a-cursor",
    edits: [
      after(
        STREAM_BEGINS,
        `if r.GetStart() != nil {
          reader.cursor = 0
        }`,
      ),
    ],
  },
  {
    name: "takes an observer for the anonymous owner",
    rule: "10.1",
    caughtBy: "owner/anonymous",
    edits: [
      after(
        { file: "stream.go", text: "e, isOwner, err := openStream(ctx, r)\n" },
        `if err == nil && e.result == nil && e.owner.key == "" {
          isOwner = true
        }`,
      ),
    ],
  },
  {
    name: "allows no takeover after the end",
    rule: "10.4",
    caughtBy: "owner/takeover-after-the-end",
    edits: [
      before(
        { file: "stream.go", text: "switch {\n\tcase err != nil:" },
        `if err == nil && e.final() {
          r.Takeover = false
        }`,
      ),
    ],
  },
  {
    name: "lets a finished Exec be owned",
    rule: "10.7",
    caughtBy: "owner/exec-is-signalled-but-not-written-to",
    edits: [
      before(
        { file: "stream.go", text: "switch {\n\tcase err != nil:" },
        `if err == nil && e.final() && e.result != nil {
          r.OwnerKey = ""
        }`,
      ),
    ],
  },
];
