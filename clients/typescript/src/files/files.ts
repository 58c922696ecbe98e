import type { DescMessage, DescMethodUnary, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { FileService } from "@guestwire/protocol";
import type { FileInfo, Files, GuestPath, RangeOptions } from "../api/files.ts";
import type { CallOptions } from "../api/options.ts";
import { join } from "../convert/bytes.ts";
import { attributesRequest, pathFields, textAndBytes, toFileInfo, toVersionedFileInfo } from "../convert/files.ts";
import { whole, whole64 } from "../convert/numbers.ts";
import { copyOf } from "../convert/requests.ts";
import { invalid, VMError } from "../error.ts";
import type { Host } from "../host.ts";
import { randomId } from "../random-id.ts";
import { onAbort } from "../waiting.ts";
import type { Channel } from "../wire/channel.ts";
import { LONG_CHANGE_MS, sendChange } from "./changes.ts";
import { download } from "./download.ts";
import { find } from "./find.ts";
import { keptInSync } from "./kept-in-sync.ts";
import { entryMemoryLimit, listEntries } from "./listing.ts";
import { pathCalls } from "./paths.ts";
import { upload } from "./upload.ts";
import { watchFiles } from "./watch.ts";

const DEFAULT_MAX_BYTES = 256 * 1024 * 1024;
/** The errnos that prove that nothing exists at a path. Any other error leaves the question open. */
const MISSING = ["ENOENT", "ENOTDIR"];

export function createFiles(channel: Channel, host: Host, closing: AbortSignal): Files {
  const { method } = FileService;
  const pieces = (path: GuestPath, { user, offset, length, signal }: RangeOptions): AsyncGenerator<Uint8Array> =>
    download(
      channel,
      pathFields(path, user),
      { offset: whole64("offset", offset), length: whole64("length", length) },
      signal,
    );
  const change = <In extends DescMessage, Out extends DescMessage>(
    call: DescMethodUnary<In, Out>,
    request: MessageInitShape<In>,
    { signal }: CallOptions,
  ): Promise<MessageShape<Out>> => {
    const id = randomId();
    return sendChange(channel, { signal }, (instanceId, options) =>
      channel.call(call, { ...request, id, instanceId }, { ...options, holdMs: LONG_CHANGE_MS }),
    );
  };
  const checkVersion = (ifVersion: string | undefined): void => {
    if (ifVersion === "") throw invalid("ifVersion", "is empty: give a version from stat, write or edit");
    if (ifVersion !== undefined) channel.need("files.edit");
  };

  const files: Files = {
    async read(path, { maxBytes = DEFAULT_MAX_BYTES, ...options } = {}) {
      if (!(maxBytes >= 0)) throw invalid("maxBytes", `is ${String(maxBytes)}: give 0 or more`);
      const parts: Uint8Array[] = [];
      let length = 0;
      for await (const part of pieces(path, options)) {
        parts.push(part);
        length += part.length;
        if (length <= maxBytes) continue;
        const message = `the file has more than maxBytes (${maxBytes}): raise that, or use readStream`;
        throw new VMError("QUOTA_EXCEEDED", message, { field: "maxBytes", limitValue: maxBytes });
      }
      return join(parts, length);
    },
    async readText(path, { lossy = false, ...options } = {}) {
      const bytes = await files.read(path, options);
      try {
        return new TextDecoder("utf-8", { fatal: !lossy, ignoreBOM: true }).decode(bytes);
      } catch (error) {
        if (!(error instanceof TypeError)) throw error;
        const isRange = options.offset || options.length !== undefined;
        const problem = `names a file that is not UTF-8 text${isRange ? ", or the range cuts a character" : ""}`;
        throw invalid("path", `${problem}: use read for its bytes, or set lossy to get U+FFFD in their place`);
      }
    },
    readStream(path, options = {}) {
      // Cancelling needs a signal, because a generator that is blocked in an `await` does not react to `return()`.
      const cancelled = new AbortController();
      const source = pieces(path, { ...options, signal: cancelled.signal });
      const abort = (): void => cancelled.abort(options.signal?.reason);
      const stopListening = onAbort(options.signal, abort);
      if (options.signal?.aborted) abort();
      return new ReadableStream(
        {
          async pull(controller) {
            const { done, value } = await source.next().catch((error) => {
              stopListening();
              throw error;
            });
            if (!done) return controller.enqueue(value);
            stopListening();
            controller.close();
          },
          cancel() {
            stopListening();
            cancelled.abort();
          },
        },
        { highWaterMark: 0 },
      );
    },
    async write(path, content, { user, signal, mode, modifiedAt, ...options } = {}) {
      if (options.append) channel.need("files.edit");
      checkVersion(options.ifVersion);
      const header = { ...pathFields(path, user), ...attributesRequest({ mode, modifiedAt }), ...options };
      return toVersionedFileInfo(await upload(channel, header, content, signal));
    },
    writeText: (path, text, options) => files.write(path, text, options),
    async edit(path, { user, all, ifVersion, ...options }) {
      checkVersion(ifVersion);
      const contents = { old: copyOf("old", options.old), new: copyOf("new", options.new) };
      const answer = await change(method.edit, { ...pathFields(path, user), ...contents, all, ifVersion }, options);
      return { ...toVersionedFileInfo(answer), replaced: answer.replaced };
    },
    async stat(path, { user, follow = true, signal } = {}) {
      return toVersionedFileInfo(
        await channel.call(method.stat, { ...pathFields(path, user), noFollow: !follow }, { signal }),
      );
    },
    async exists(path, options) {
      try {
        await files.stat(path, options);
        return true;
      } catch (error) {
        if (error instanceof VMError && MISSING.includes(error.detail.errno ?? "")) return false;
        throw error;
      }
    },
    ...pathCalls(channel),
    find: (path, options = {}) => find(channel, path, options),
    async list(path, { user, signal } = {}) {
      const charge = entryMemoryLimit("use entries");
      const all: FileInfo[] = [];
      for await (const entry of listEntries(channel, pathFields(path, user), { signal })) {
        charge(entry);
        all.push(toFileInfo(entry));
      }
      return all;
    },
    async *entries(path, { user, signal, pageSize } = {}) {
      for await (const entry of listEntries(channel, pathFields(path, user), {
        signal,
        pageSize: whole("pageSize", pageSize),
      }))
        yield toFileInfo(entry);
    },
    async makeDirectory(path, { user, mode, createParents, ...options } = {}) {
      await change(
        method.makeDirectory,
        { ...pathFields(path, user), mode: attributesRequest({ mode }).mode, createParents },
        options,
      );
    },
    async makeSymlink(path, to, options = {}) {
      const [target, targetBytes] = textAndBytes("target", to);
      await change(method.makeSymlink, { ...pathFields(path, options.user), target, targetBytes }, options);
    },
    async setAttributes(path, attributes, options = {}) {
      await change(
        method.setAttributes,
        { ...pathFields(path, options.user), ...attributesRequest(attributes) },
        options,
      );
    },
    async move(path, to, { user, exclusive, ...options } = {}) {
      const [destination, destinationBytes] = textAndBytes("destination", to);
      await change(method.move, { ...pathFields(path, user), destination, destinationBytes, exclusive }, options);
    },
    async remove(path, { user, recursive, ignoreMissing, ...options } = {}) {
      await change(method.remove, { ...pathFields(path, user), recursive, ignoreMissing }, options);
    },
    watch: (path, options = {}) => watchFiles(channel, path, options, closing),
    async expandHome(path, { user, signal } = {}) {
      if (path !== "~" && !path.startsWith("~/")) return path;
      const { home } = await channel.call(method.stat, { path: "/", user, withHome: true }, { signal });
      if (home === "")
        throw new VMError(
          "UNSUPPORTED",
          'this agent does not say where "~" is: give the whole path, or "./~" for a file of that name',
        );
      return home + path.slice(1);
    },
    sync: (source, destination, options = {}) => host.sync({ channel, source, destination, options }),
    keepInSync: (source, destination, options = {}) =>
      keptInSync(
        (signal) => host.keepInSync({ channel, source, destination, options: { ...options, signal } }),
        options.signal,
        closing,
      ),
    copyIn: (hostPath, guestPath, options = {}) => host.copyIn(channel, hostPath, guestPath, options),
    copyOut: (guestPath, hostPath, options = {}) => host.copyOut(channel, guestPath, hostPath, options),
  };
  return files;
}
