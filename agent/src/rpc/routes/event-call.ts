import { AckMode, type AttachRequest, type StreamRequest, type WriteInputRequest } from "@guestwire/protocol";
import type { Agent } from "../../agent.ts";
import type { Call } from "../../engine/call.ts";
import type { Execution } from "../../engine/execution.ts";
import type { Caller } from "../../engine/ownership.ts";
import { Reader } from "../../engine/reader.ts";
import { Fault, invalid } from "../../fault.ts";
import type { EventCall } from "../route.ts";
import { fromSpawn, meaning } from "./requests.ts";
import { aboutExecution, start } from "./starting.ts";
import { acknowledge, callerOf, inputOf, resize, writeInput } from "./steering.ts";

const AUTO_ACK = { [AckMode.UNSPECIFIED]: true, [AckMode.AUTO]: true, [AckMode.MANUAL]: false };

/** A Stream call, or an Attach call, whose first message is a Stream's. */
export class ProcessEventCall implements EventCall {
  #id = "";
  #isStart = false;
  #reader: Reader | undefined;

  constructor(
    private readonly agent: Agent,
    private readonly call: Call,
    private readonly method: "stream" | "attach",
  ) {}

  receive(message: unknown): Promise<Reader> | undefined {
    const kind: AttachRequest["kind"] =
      this.method === "stream" ? { case: "open", value: message as StreamRequest } : (message as AttachRequest).kind;
    const reader = this.#reader;
    if (!reader && kind.case === "open") return this.#open(kind.value);
    if (!reader || kind.case === "open")
      throw new Fault("PROTOCOL_ERROR", 'the first message must be "open", and no other may be');
    const { execution, caller } = reader;
    if (kind.case === "input") this.#write(execution, caller, kind.value);
    else if (kind.case === "ack") acknowledge(this.agent, execution, caller, kind.value);
    else if (kind.case === "resize") resize(execution, caller, kind.value);
    else throw new Fault("PROTOCOL_ERROR", "the message is of no kind that this agent knows");
    // An owner that has detached goes on as an observer.
    if (kind.case === "ack" && kind.value.detach) reader.caller = { key: "", epoch: 0 };
    return undefined;
  }

  explain(error: unknown): unknown {
    return aboutExecution(this.agent, this.#id, this.#isStart, error);
  }

  #open(request: StreamRequest): Promise<Reader> {
    const { agent, call } = this;
    const which = request.execution;
    this.#isStart = which.case === "start";
    this.#id = which.case === "start" ? which.value.id : (which.value ?? "");
    agent.capabilities.require("exec");
    const autoAck = meaning("ack_mode", AUTO_ACK, request.ackMode);
    const [execution, caller] = this.#find(request);
    this.#id = execution.record.id;
    const options = {
      cursor: Number(request.cursor),
      caller,
      takeover: request.takeover,
      autoAck,
      heartbeatMs: agent.engine.limits.heartbeatMs,
    };
    const reader = new Reader(execution, options, call);
    this.#reader = reader;
    if (caller && this.method === "attach") call.prepaidBytes = inputCreditOf(execution);
    return this.#isStart ? execution.untilStarted(call).then(() => reader) : Promise.resolve(reader);
  }

  /** The execution, and as whom this stream reads it: undefined for an observer. */
  #find(request: StreamRequest): [Execution, Caller | undefined] {
    const { engine } = this.agent;
    const which = request.execution;
    if (which.case === undefined) throw invalid("id", "is missing: give an id, or a start");
    if (which.case === "id") {
      if (request.takeover && request.ownerKey === "") throw invalid("takeover", "needs an owner_key");
      return [engine.find(which.value, request.instanceId), request.ownerKey === "" ? undefined : callerOf(request)];
    }
    if (request.instanceId || request.ownerKey || request.ownerEpoch || request.takeover) {
      throw invalid("start", "excludes instance_id, owner_key, owner_epoch and takeover beside it: it has its own");
    }
    if (request.cursor > 0n && !engine.registry.get(this.#id) && engine.registry.usedIds.get(this.#id) === undefined) {
      const message = `cursor ${request.cursor} is in an execution that the agent has not seen: it restarted, or the guest was restored`;
      throw new Fault("INTERRUPTED", message, { field: "cursor", started: "unknown" });
    }
    const { execution } = start(this.agent, fromSpawn(which.value, true), which.value.requiredCapabilities);
    const caller = { key: which.value.ownerKey, epoch: 1 };
    // A record from before a restart has no owner to be.
    const observes = execution.ownership.forgotten || (caller.key === "" && !execution.ownership.isOwner(caller));
    if (!observes) execution.ownership.check(caller);
    return [execution, observes ? undefined : caller];
  }

  #write(execution: Execution, caller: Caller, request: WriteInputRequest): void {
    const { offset: accepted, limit, closed } = inputOf(execution).state;
    const offset = Number(request.offset ?? accepted);
    if (offset <= accepted && offset + request.data.length > limit && !closed) {
      throw new Fault(
        "PROTOCOL_ERROR",
        `input reaches offset ${offset + request.data.length}, past its limit of ${limit}: wait for an input event`,
      );
    }
    writeInput(execution, caller, request, offset);
  }
}

/** Input within the credit has its memory already, so the message that brings it need not wait for any. */
function inputCreditOf(execution: Execution): () => number {
  return () => {
    const state = execution.input?.state;
    return state && !state.ended && !state.closed ? state.limit - state.offset : 0;
  };
}
