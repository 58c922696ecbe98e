import type { Transport } from "@connectrpc/connect";
import { BackendError } from "../backend/backend.ts";
import { fromRpcError } from "../backend/errors.ts";
import { describeValue } from "./describe.ts";
import type { Call, Journal } from "./journal.ts";
import { noteAnswer, noteRequest } from "./messages.ts";

/** Notes every call on `transport` in `journal`. A stream's message is noted when the case takes it. */
export function journalTransport(transport: Transport, journal: Journal): Transport {
  return {
    async unary(method, signal, timeoutMs, headers, input, values) {
      const call = journal.begin(method.name);
      noteRequest(journal, call, method, input);
      const response = await transport.unary(method, signal, timeoutMs, headers, input, values).catch(failing(call));
      noteAnswer(journal, call, method, response.message);
      call.ended();
      return response;
    },
    async stream(method, signal, timeoutMs, headers, input, values) {
      const call = journal.begin(method.name);
      const requests = watched(input, (next) =>
        next.then((result) => {
          if (!result.done) noteRequest(journal, call, method, result.value);
          return result;
        }),
      );
      const response = await transport
        .stream(method, signal, timeoutMs, headers, requests, values)
        .catch(failing(call));
      const message = watched(response.message, (next) =>
        next.then((result) => {
          if (result.done) call.ended();
          else noteAnswer(journal, call, method, result.value);
          return result;
        }, failing(call)),
      );
      return { ...response, message };
    },
  };
}

/** Returns a rejection handler that records the error as the call's end, and rethrows it. */
export function failing(call: Call): (thrown: unknown) => never {
  return (thrown) => {
    const error = fromRpcError(thrown);
    const { code, rpcStatus, facts } = error instanceof BackendError ? error : ({} as Partial<BackendError>);
    const message = error instanceof Error ? error.message : error;
    call.ended(`the error ${describeValue({ code, rpcStatus, ...facts, message })}`);
    call.gave(thrown);
    throw thrown;
  };
}

/**
 * Passes each `next` of an iterable through `watch`. A generator would not do, because it delays `return` and `throw`
 * until a pending `next` has settled.
 */
function watched<T>(
  source: AsyncIterable<T>,
  watch: (next: Promise<IteratorResult<T>>) => Promise<IteratorResult<T>>,
): AsyncIterable<T> {
  return {
    [Symbol.asyncIterator]() {
      const iterator = source[Symbol.asyncIterator]();
      return {
        next: () => watch(iterator.next()),
        return: iterator.return?.bind(iterator),
        throw: iterator.throw?.bind(iterator),
      };
    },
  };
}
