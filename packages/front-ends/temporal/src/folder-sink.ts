import { constants } from "node:fs";
import { type FileHandle, mkdir, open, stat } from "node:fs/promises";
import { join, resolve } from "node:path";
import * as check from "@guestwire/client/arguments";
import type { OutputSink, SinkExecution } from "./sink.ts";

// Output may hold secrets.
const FILE_MODE = 0o600;

/** Keeps each execution's output in the files `ID.stdout` and `ID.stderr`. It never removes one. */
export function folderSink(folder: string): OutputSink {
  check.text(folder, "folder");
  const root = resolve(folder);
  const pathOf = ({ id }: SinkExecution, stream: string): string => join(root, `${id}.${stream}`);
  const withFile = async (path: string, work: (file: FileHandle) => Promise<void>): Promise<void> => {
    await mkdir(root, { recursive: true });
    const file = await open(path, constants.O_WRONLY | constants.O_CREAT, FILE_MODE);
    await work(file).finally(() => file.close());
  };
  return {
    write: (execution, { stream, offset, bytes }) =>
      withFile(pathOf(execution, stream), async (file) => {
        for (let done = 0; done < bytes.length; )
          done += (await file.write(bytes, done, bytes.length - done, offset + done)).bytesWritten;
      }),
    size: (execution, stream) =>
      stat(pathOf(execution, stream)).then(
        ({ size }) => size,
        (error) => (error.code === "ENOENT" ? 0 : Promise.reject(error)),
      ),
    async end(execution) {
      for (const stream of ["stdout", "stderr"]) await withFile(pathOf(execution, stream), (file) => file.datasync());
    },
  };
}
