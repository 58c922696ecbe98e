import { create, fromBinary } from "@bufbuild/protobuf";
import { WireType } from "@bufbuild/protobuf/wire";
import { FileDescriptorProtoSchema } from "@bufbuild/protobuf/wkt";
import {
  CAPABILITIES,
  ExecRequestSchema,
  type LimitName,
  ProcessService,
  Status,
  SystemService,
} from "@guestwire/protocol";
import { dial, parseTarget } from "@guestwire/transport";
import type { Need } from "../backend/backend.ts";
import type { Wire } from "../backend/connection.ts";
import type { Case, Context } from "../case.ts";
import { healthCheck, reflectionInfo } from "./support/grpc.ts";
import { ALL_BYTES, COUNT, runs } from "./support/programs.ts";
import { follow, start } from "./support/reader.ts";
import { code, recordOf, spawnOwned } from "./support/records.ts";

export const MANDATORY: Wire = { protocol: "connect", encoding: "binary", http: "2" };
const SERVICES = [ProcessService.typeName, SystemService.typeName];

/** The others belong to a capability, or may be 0. */
const CORE_LIMITS: LimitName[] = [
  "maxArgs",
  "maxArgBytes",
  "maxArgsTotalBytes",
  "maxEnvVars",
  "maxEnvVarBytes",
  "maxEnvTotalBytes",
  "maxExecStdinBytes",
  "execOutputBytes",
  "maxExecOutputBytes",
  "windowBytes",
  "maxRunning",
  "maxFinished",
  "execTimeoutMs",
  "maxTimeoutMs",
  "idMemoryMs",
  "heartbeatMs",
  "maxWaitMs",
  "maxMessageBytes",
];

export const wire: Case[] = [
  speaks("connect", "1.1", "protocol", {}),
  speaks("frames", "1.6", "wire.frames", { protocol: "frames" }),
  speaks("json", "1.6", "wire.json", { encoding: "json" }),
  speaks("grpc", "1.6", "wire.grpc", { protocol: "grpc" }),
  speaks("grpc-web", "1.6", "wire.grpc-web", { protocol: "grpc-web" }),
  speaks("http1", "1.6", "wire.http1", { http: "1.1" }),
  {
    name: "wire/only-a-command",
    rules: ["1.2"],
    needs: ["protocol"],
    async run(t) {
      const { record } = await t.process.exec({ command: "true" });
      t.id(record?.id);
      t.like("the record", record, { status: Status.EXITED, exit: code(0) });
    },
  },
  {
    name: "wire/long-deadline",
    rules: ["1.11"],
    needs: ["protocol"],
    async run(t) {
      // Frames have no headers, and frames/deadline covers them.
      const { process } = t.wire.protocol === "frames" ? t.connect({ wire: MANDATORY }) : t;
      // Each is just past what 31 bits of milliseconds hold.
      const headers = t.wire.protocol.startsWith("grpc")
        ? { "grpc-timeout": "597H" }
        : { "connect-timeout-ms": "2147483648" };
      const { record } = await process.exec({ ...t.sh("sleep 0.2"), id: t.id() }, { headers });
      t.like("the record", record, { status: Status.EXITED, exit: code(0) });
    },
  },
  {
    name: "wire/core-calls",
    rules: ["1.2"],
    needs: ["protocol"],
    async run(t) {
      t.ok("Info declares exec", t.has("exec"), t.info.capabilities);
      const owner = await spawnOwned(t, { ...t.sh("exec cat"), openStdin: true });
      await t.process.writeInput({ ...owner, data: Buffer.from("hi\n") });
      const reader = await follow(t, owner.id, { ownerKey: owner.ownerKey });
      await reader.untilText("hi\n");
      await t.process.ack({ ...owner, cursor: 3n });
      await t.process.signal({ id: owner.id, signal: { case: "name", value: "SIGCONT" } });
      t.like("the record", await recordOf(t, owner.id), { status: Status.RUNNING, acknowledged: 3n });
      await t.process.cancel({ id: owner.id });
      t.like("the final record", await reader.finish(), { status: Status.CANCELLED });
    },
  },
  {
    name: "wire/info",
    rules: ["1.3"],
    needs: ["protocol"],
    async run(t) {
      const { info } = t;
      t.between("protocol_revision", info.protocolRevision, 1, Infinity);
      t.ok("Info has a name, a version and an instance id", info.name && info.version && info.instanceId, info);
      t.ok("Info says how trees are tracked", info.treeTracking);
      t.match("the workspace", info.defaults?.workspace ?? "", /^\//);
      t.equal("the kernel", `${info.kernelRelease} ${info.machine}\n`, await t.run("uname -r -m"));
      for (const name of CORE_LIMITS) t.between(`the limit ${name}`, t.limits[name], 1, Infinity);
      t.equal("the instance id of a second Info", (await t.system.info({})).instanceId, info.instanceId);
    },
  },
  {
    name: "wire/required-capabilities",
    rules: ["1.4"],
    needs: ["protocol"],
    async run(t) {
      const relying = (requiredCapabilities: string[]) => ({ ...t.sh(COUNT), id: t.id(), requiredCapabilities });
      const unknown = { code: "UNSUPPORTED", capability: "no-such-thing" } as const;
      await t.rejects("Exec", t.process.exec(relying(["exec", unknown.capability])), unknown);
      await t.rejects("Stream", start(t, relying([unknown.capability])), unknown);
      for (const capability of CAPABILITIES.filter((name) => !t.info.capabilities.includes(name))) {
        const error = await t.rejects(capability, t.process.exec(relying([capability])), { capability });
        t.match(`the code for ${capability}`, String(error.code), /^(UNSUPPORTED|DISABLED)$/);
      }
      await t.process.exec(relying(t.info.capabilities));
      t.equal("the count of runs", await runs(t), 1);
    },
  },
  {
    name: "wire/unknown-field-and-method",
    rules: ["1.5"],
    needs: ["protocol"],
    async run(t) {
      const { process, transport } = t.connect({ wire: { encoding: "binary" } });
      const request = create(ExecRequestSchema, { ...t.sh("echo hi"), id: t.id() });
      request.$unknown = [{ no: 9999, wireType: WireType.Varint, data: Uint8Array.of(1) }];
      t.like("the answer", await process.exec(request), { stdout: "hi\n" });
      const method = { ...ProcessService.method.get, name: "NoSuchMethod" };
      const call = transport.unary(method, t.signal, undefined, undefined, {});
      await t.rejects("an unknown method", call, { rpcStatus: "unimplemented" });
    },
  },
  {
    name: "wire/malformed-bytes",
    rules: ["1.9"],
    needs: ["resume"],
    async run(t) {
      const bystander = await t.spawn({ ...t.sh("exec cat"), openStdin: true });
      const request = create(ExecRequestSchema, t.sh(COUNT));
      // A field that claims 127 bytes, at the very end of the message.
      request.$unknown = [{ no: 1, wireType: WireType.LengthDelimited, data: Uint8Array.of(127) }];
      await t.rejects("a message cut short", t.connect({ wire: { encoding: "binary" } }).process.exec(request));
      for (const preface of ["", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"]) {
        const socket = await dial(parseTarget(t.target));
        t.defer(() => socket.destroy());
        const closed = new Promise((resolve) => socket.on("error", resolve).on("end", resolve).on("close", resolve));
        // To HTTP/2 the zeros are DATA on stream 0. A frame of an unknown type would not do: a proxy may skip it.
        socket.resume().write(Buffer.concat([Buffer.from(preface), Buffer.alloc(9), Buffer.alloc(256, 0xff)]));
        await t.within("the end of a connection that sent no protocol", closed);
      }
      await bystander.write("still here\n");
      await bystander.readUntil("still here\n");
      t.equal("the count of runs", await runs(t), 0);
    },
  },
  {
    name: "wire/health",
    rules: ["1.7"],
    needs: ["health"],
    async run(t) {
      const { transport } = t.connect({ wire: { encoding: "binary" } });
      const check = (service: string) => transport.unary(healthCheck(), t.signal, undefined, undefined, { service });
      for (const service of ["", ...SERVICES]) {
        t.like(`the health of "${service}", where 1 is SERVING`, (await check(service)).message, { status: 1 });
      }
      await t.rejects("the health of an unknown service", check("no.such.Service"), { rpcStatus: "not_found" });
    },
  },
  ...["v1", "v1alpha"].map(
    (version): Case => ({
      name: `wire/reflection-${version}`,
      rules: ["1.8"],
      needs: ["reflection"],
      async run(t) {
        const { services } = await reflect(t, version, { list: "*" });
        const names = services?.service.map(({ name }) => name) ?? [];
        for (const name of SERVICES) t.ok(`the list of services has ${name}`, names.includes(name), names);
        const { files } = await reflect(t, version, { symbol: ProcessService.typeName });
        const described = files?.file.flatMap((bytes) => fromBinary(FileDescriptorProtoSchema, bytes).service) ?? [];
        const methods = described.find(({ name }) => name === ProcessService.name)?.method.map(({ name }) => name);
        t.ok("the schema has ProcessService.Exec", methods?.includes("Exec"), methods);
      },
    }),
  ),
];

function speaks(name: string, rule: string, need: Need, differences: Partial<Wire>): Case {
  return {
    name: `wire/${name}`,
    rules: [rule],
    needs: [need],
    async run(t) {
      const { process } = t.connect({ wire: { ...MANDATORY, ...differences } });
      const result = await process.exec({ ...t.sh("cat; exit 7"), id: t.id(), stdin: ALL_BYTES });
      t.like("Exec", result, { stdout: ALL_BYTES, record: { exit: code(7) } });
      const reader = await start(t, t.sh("echo out; echo err >&2; exit 3"), {}, process);
      t.like("Stream's final record", await reader.finish(), { exit: code(3) });
      t.like("Stream", reader, { stdout: "out\n", stderr: "err\n" });
      const missing = { code: "NOT_FOUND", rpcStatus: "not_found" } as const;
      await t.rejects("Get of an unknown id", process.get({ id: t.id() }), missing);
      await t.rejects("Stream of an unknown id", follow(t, t.id(), {}, process), missing);
    },
  };
}

interface Reflected {
  services?: { service: { name: string }[] };
  files?: { file: Uint8Array[] };
}

async function reflect(t: Context, version: string, request: Record<string, string>): Promise<Reflected> {
  const http: Wire = { ...MANDATORY, protocol: t.has("wire.grpc") ? "grpc" : "connect" };
  const { transport } = t.connect({ wire: t.wire.protocol === "frames" ? t.wire : http });
  const requests = (async function* () {
    yield request;
  })();
  const { message } = await transport.stream(reflectionInfo(version), t.signal, undefined, undefined, requests);
  let answer: Reflected = {};
  for await (const each of message) answer = each as Reflected;
  return answer;
}
