import { AckMode, type AttachRequest, type StreamRequest } from "@guestwire/protocol";
import type { Agent } from "../../agent.ts";
import type { Call } from "../../call.ts";
import { callerOf } from "../../engine/calls/controlling.ts";
import { startForStream, withExecutionFacts } from "../../engine/calls/starting.ts";
import { Reader } from "../../engine/reader.ts";
import { Fault, invalid } from "../../fault.ts";
import type { EventCall } from "../route.ts";
import { checkedStart, fromAck, fromEnum, fromSpawn, fromWriteInput } from "./requests.ts";

const AUTO_ACK = { [AckMode.UNSPECIFIED]: true, [AckMode.AUTO]: true, [AckMode.MANUAL]: false };

/** A Stream call or an Attach call. An Attach begins with the same message as a Stream, and may then send more. */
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
    if (kind.case === "input") reader.write(fromWriteInput(kind.value));
    else if (kind.case === "ack") reader.acknowledge(fromAck(this.agent, kind.value));
    else if (kind.case === "resize") reader.resize(kind.value);
    else throw new Fault("PROTOCOL_ERROR", "the message is of no kind that this agent knows");
    return undefined;
  }

  explain(error: unknown): unknown {
    return withExecutionFacts(this.agent.engine, this.#id, this.#isStart, error);
  }

  #open(request: StreamRequest): Promise<Reader> {
    const { agent, call } = this;
    const which = request.execution;
    this.#isStart = which.case === "start";
    this.#id = which.case === "start" ? which.value.id : (which.value ?? "");
    const autoAck = fromEnum("ack_mode", AUTO_ACK, request.ackMode);
    const { execution, caller } = this.#find(request);
    this.#id = execution.record.id;
    const options = {
      cursor: Number(request.cursor),
      resumes: request.resumes,
      instanceChanged: request.instanceId !== "" && request.instanceId !== agent.engine.instanceId,
      receivedTail: request.receivedTail,
      caller,
      takeover: request.takeover,
      autoAck,
      heartbeatMs: agent.engine.limits.heartbeatMs,
    };
    const reader = new Reader(execution, options, call);
    this.#reader = reader;
    if (this.method === "attach") call.prepaidBytes = () => reader.inputCredit;
    return this.#isStart ? execution.untilStarted(call).then(() => reader) : Promise.resolve(reader);
  }

  /**
   * Finds or starts the execution. `caller` identifies the owner that this stream reads as, and is undefined for an
   * observer.
   */
  #find(request: StreamRequest): ReturnType<typeof startForStream> {
    const { engine } = this.agent;
    const which = request.execution;
    if (which.case === undefined) throw invalid("id", "is missing: give an id, or a start");
    if (which.case === "id") {
      if (request.takeover && request.ownerKey === "") throw invalid("takeover", "needs an owner_key");
      const execution = engine.find({ id: which.value, instanceId: request.instanceId });
      return { execution, caller: request.ownerKey === "" ? undefined : callerOf(request) };
    }
    if (request.instanceId || request.ownerKey || request.ownerEpoch || request.takeover) {
      throw invalid("start", "excludes instance_id, owner_key, owner_epoch and takeover beside it: it has its own");
    }
    const start = checkedStart(this.agent, fromSpawn(which.value, true), which.value.requiredCapabilities);
    return startForStream(engine, start, which.value.ownerKey, Number(request.cursor));
  }
}
