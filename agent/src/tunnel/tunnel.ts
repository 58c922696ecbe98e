import { type OnReadOpts, Socket, type SocketConstructorOpts } from "node:net";
import { setResetOnClose } from "@guestwire/linux";
import { type DialRequest, MAX_TUNNEL_DATA_BYTES } from "@guestwire/protocol";
import type { Call } from "../call.ts";
import type { AgentContext } from "../context.ts";
import { Fault, invalid } from "../fault.ts";
import { connectionFault, connectTo, type Endpoint, endpointOf, signalOf } from "./endpoint.ts";
import type { Listeners } from "./listeners.ts";
import { FIRST_BUFFER_BYTES } from "./quota.ts";

/** The size to which a tunnel's buffer grows once it has been filled. */
const FULL_BUFFER_BYTES = 256 * 1024;
/** The part of a tunnel's initial charge that covers the request message being written to the socket. */
const PREPAID_MESSAGE_BYTES = 64 * 1024;
/**
 * After this much input, a tunnel gets the wide flow-control window. It is then charged for that window, and for one
 * request of the same size.
 */
const BULK_INPUT_BYTES = 4 * 1024 * 1024;
const WIDE_WINDOW_BYTES = 512 * 1024;

type Send = (message: { data?: Uint8Array; eof?: boolean }) => Promise<void>;

/**
 * One Dial call, which relays bytes between the caller and a socket in the guest. In each direction only one chunk is
 * in flight, and its source is paused until it has been written.
 */
export class Tunnel {
  readonly done: Promise<void>;
  #finish!: () => void;
  #fail!: (error: unknown) => void;
  #connecting: Promise<Socket> | undefined;
  #socket: Socket | undefined;
  #buffer = Buffer.alloc(0);
  /** What this tunnel has charged to the budget beyond the quota's initial charge. */
  #heldBytes = 0;
  #prepaidBytes = PREPAID_MESSAGE_BYTES;
  #inputEnded = false;
  #heartbeat: NodeJS.Timeout | undefined;
  #sending = 0;

  constructor(
    private readonly context: Pick<AgentContext, "limits" | "budget" | "defaults">,
    private readonly listeners: Listeners,
    private readonly call: Call,
    private readonly send: Send,
  ) {
    this.done = new Promise((resolve, reject) => {
      this.#finish = resolve;
      this.#fail = reject;
    });
  }

  receive(request: DialRequest): Promise<void> | undefined {
    const { data, eof } = request;
    if (data.length > MAX_TUNNEL_DATA_BYTES)
      throw invalid("data", `has ${data.length} bytes: give at most ${MAX_TUNNEL_DATA_BYTES}`);
    if (this.#inputEnded && data.length > 0) throw new Fault("PROTOCOL_ERROR", "data came after eof");
    this.#inputEnded ||= eof;
    this.#connecting ??= this.#open(request);
    if (this.#socket && this.#socket.bytesWritten >= BULK_INPUT_BYTES) this.#widenWindow();
    return this.#socket ? write(this.#socket, request) : this.#connecting.then((socket) => write(socket, request));
  }

  async #open(request: DialRequest): Promise<Socket> {
    const { context, call } = this;
    const { socket, endpoint } = await this.#connect(request, {
      buffer: () => this.#buffer,
      callback: (length, buffer) => {
        this.#forward({ data: buffer.subarray(0, length) }).then(() => socket.resume(), this.#fail);
        if (length === FIRST_BUFFER_BYTES && buffer.length === length && context.budget.canGrow(FULL_BUFFER_BYTES))
          this.#grow(FULL_BUFFER_BYTES);
        return false;
      },
    });
    // If this process is killed, the server must see a reset, and not mistake the bytes so far for its complete input.
    const resetOnClose = (on: boolean): void => void ("path" in endpoint || setResetOnClose(socket, on));
    resetOnClose(true);
    socket.once("finish", () => resetOnClose(false));
    this.#heartbeat = setInterval(
      () => this.#sending || this.#forward({}).catch(this.#fail),
      context.limits.heartbeatMs,
    );
    call.onClose(() => {
      clearInterval(this.#heartbeat);
      // A reset tells the server that its input is incomplete. libuv refuses to reset a socket during its shutdown.
      resetOnClose(false);
      if ("path" in endpoint || socket.destroyed || (socket.writableEnded && socket.writableLength === 0))
        socket.destroy();
      else socket.resetAndDestroy();
    });
    socket.on("error", (error) => this.#fail(connectionFault("go on with", endpoint, error)));
    const outputEnded = new Promise((resolve) => socket.once("end", () => resolve(this.#forward({ eof: true }))));
    Promise.all([this.#forward({}), outputEnded, new Promise((resolve) => socket.once("finish", resolve))]).then(
      this.#finish,
      this.#fail,
    );
    // This is deferred so that the requests that arrived while connecting are written first.
    setImmediate(() => {
      this.#socket = socket;
    });
    return socket;
  }

  /** Connects to a server, or takes the connection that a program has made to a listener. */
  async #connect(request: DialRequest, onread: OnReadOpts): Promise<{ socket: Socket; endpoint: Endpoint }> {
    if (request.accept === "") {
      const endpoint = endpointOf(request, this.context.defaults.workspace);
      this.#holdUntilClosed(this.listeners.quota.admit());
      return { endpoint, socket: await connectTo(endpoint, signalOf(this.call), onread) };
    }
    if (request.port !== 0 || request.socketPath !== "" || request.address)
      throw invalid("accept", "excludes port, socket_path and address: give one of them");
    const { fd, release, address } = this.listeners.take(request.accept);
    this.#holdUntilClosed(release);
    const options: SocketConstructorOpts & { onread: OnReadOpts } = { fd, onread, allowHalfOpen: true };
    return { endpoint: address, socket: new Socket(options) };
  }

  #holdUntilClosed(release: () => void): void {
    this.#buffer = Buffer.allocUnsafeSlow(FIRST_BUFFER_BYTES);
    this.call.prepaidBytes = () => this.#prepaidBytes;
    this.call.onClose(() => {
      this.context.budget.add(-this.#heldBytes);
      release();
    });
  }

  #grow(bytes: number): void {
    this.context.budget.add(bytes - this.#buffer.length);
    this.#heldBytes += bytes - this.#buffer.length;
    this.#buffer = Buffer.allocUnsafeSlow(bytes);
  }

  #widenWindow(): void {
    const moreBytes = 2 * (WIDE_WINDOW_BYTES - this.#prepaidBytes);
    if (moreBytes === 0 || this.call.closed || !this.context.budget.canGrow(moreBytes)) return;
    this.context.budget.add(moreBytes);
    this.#heldBytes += moreBytes;
    this.#prepaidBytes = WIDE_WINDOW_BYTES;
  }

  async #forward(message: Parameters<Send>[0]): Promise<void> {
    this.#sending++;
    await this.send(message);
    this.#sending--;
    if (!this.call.closed) this.#heartbeat?.refresh();
  }
}

/**
 * Writes a request's data. Returns a promise if the socket could not take it all at once. A failure is reported by the
 * socket's "error" event.
 */
function write(socket: Socket, { data, eof }: DialRequest): Promise<void> | undefined {
  let written = (): void => {};
  if (data.length > 0) socket.write(data, () => written());
  if (eof) socket.end();
  if (data.length === 0 || socket.writableLength === 0) return undefined;
  return new Promise((resolve) => {
    written = resolve;
  });
}
