import { closeSync, constants, openSync } from "node:fs";
import { expect, test } from "vitest";
import { openPipe, pipeState } from "./pipes.ts";

const reopen = (fd: number): number => openSync(`/proc/self/fd/${fd}`, constants.O_RDONLY | constants.O_NONBLOCK);

test("a pipe that is opened through /proc shows its unread bytes, and whether it has a writer", () => {
  const { read, write } = openPipe();
  const early = reopen(read.fd);
  expect(pipeState(early)).toEqual({ unreadBytes: 0, hasWriter: true });
  write.write(Buffer.from("abc"), 0, 3);
  expect(pipeState(early)).toEqual({ unreadBytes: 3, hasWriter: true });
  write.close();
  const late = reopen(read.fd);
  for (const fd of [early, late]) {
    expect(pipeState(fd)).toEqual({ unreadBytes: 3, hasWriter: false });
    closeSync(fd);
  }
  read.close();
});
