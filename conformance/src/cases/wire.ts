// Checks the protocol's foundations: each declared wire format, Info, the core calls, very long deadlines, unknown
// fields and methods, and gRPC's health and reflection services.
import { create, fromBinary, type Message } from "@bufbuild/protobuf";
import { WireType } from "@bufbuild/protobuf/wire";
import { FileDescriptorProtoSchema } from "@bufbuild/protobuf/wkt";
import {
  ExecRequestSchema,
  InfoRequestSchema,
  type LimitName,
  ProcessService,
  ResourceLimitsSchema,
  SpawnRequestSchema,
  Status,
  StreamRequestSchema,
  SystemService,
} from "@guestwire/protocol";
import type { Need } from "../backend/backend.ts";
import type { Wire } from "../backend/connection.ts";
import type { Case, Context } from "../case.ts";
import { MANDATORY, sharesItsBackend } from "./support/connections.ts";
import { healthCheck, reflectionInfo } from "./support/grpc.ts";
import { ALL_BYTES, fourAtATime } from "./support/programs.ts";
import { follow, Reader, start, starting } from "./support/reader.ts";
import { code, recordOf, spawnOwned } from "./support/records.ts";

const SERVICES = [ProcessService.typeName, SystemService.typeName];

/** The limits that every backend must declare as 1 or more. The others belong to a capability, or may be 0. */
const EXEC_LIMITS: LimitName[] = [
  "maxArgs",
  "maxArgBytes",
  "maxArgsTotalBytes",
  "maxEnvVars",
  "maxEnvVarBytes",
  "maxEnvTotalBytes",
  "maxExecStdinBytes",
  "execOutputBytes",
  "maxExecOutputBytes",
  "maxRunning",
  "maxFinished",
  "execTimeoutMs",
  "maxTimeoutMs",
  "idMemoryMs",
  "maxMessageBytes",
];
const STREAM_LIMITS: LimitName[] = ["windowBytes", "heartbeatMs", "maxWaitMs"];

/**
 * Deadlines of an hour or more in each unit, including ones that overflow 31 or 32 bits of milliseconds, or 63 bits of
 * nanoseconds.
 */
const DEADLINES = {
  "connect-timeout-ms": ["3600000", "2147483648", "4294967297", "9999999999"],
  "grpc-timeout": ["3600000m", "3600S", "60M", "597H", "4294968S", "99999999H"],
};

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
      for (const [header, values] of Object.entries(DEADLINES)) {
        const protocol = header === "grpc-timeout" ? "grpc" : "connect";
        const inUse = t.wire.protocol.startsWith(protocol);
        if (!inUse && protocol === "grpc" && !t.has("wire.grpc")) continue;
        const { process } = inUse ? t : t.connect({ wire: { ...MANDATORY, protocol } });
        await fourAtATime(values, async (value) => {
          const headers = { [header]: value };
          const { record } = await process.exec({ ...t.sh("sleep 0.1"), id: t.id() }, { headers });
          t.like(`Exec with ${header}: ${value}`, record, { status: Status.EXITED, exit: code(0) });
          if (!t.has("exec")) return;
          const request = starting(t, t.sh("sleep 0.1"));
          const reader = await new Reader(t, 0n, (signal) => process.stream(request, { headers, signal })).begin();
          t.like(`Stream with ${header}: ${value}`, await reader.finish(), { status: Status.EXITED, exit: code(0) });
        });
      }
    },
  },
  {
    name: "wire/core-calls",
    rules: ["1.2"],
    needs: ["exec"],
    async run(t) {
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
    rules: ["1.2", "1.3"],
    needs: ["protocol"],
    async run(t) {
      const { info } = t;
      t.between("protocol_revision", info.protocolRevision, 1, Infinity);
      t.ok("Info has a name, a version and an instance id", info.name && info.version && info.instanceId, info);
      t.ok("Info says how trees are tracked", info.treeTracking);
      t.match("the workspace", info.defaults?.workspace ?? "", /^\//);
      t.equal("the kernel", `${info.kernelRelease} ${info.machine}\n`, await t.run("uname -r -m"));
      const core = info.capabilities.filter((name) => name === "exec" || name === "oneshot");
      t.ok("Info declares one of exec and oneshot", core.length === 1, info.capabilities);
      for (const name of [...EXEC_LIMITS, ...(t.has("exec") ? STREAM_LIMITS : [])]) {
        t.between(`the limit ${name}`, t.limits[name], 1, Infinity);
      }
      const same = { instanceId: info.instanceId, capabilities: [...info.capabilities].sort() };
      const another = sharesItsBackend(t) ? [t.connect()] : [];
      for (const { system } of [t.own, ...another]) {
        const { instanceId, capabilities } = await system.info({});
        t.equal("a later Info", { instanceId, capabilities: capabilities.sort() }, same);
      }
    },
  },
  {
    name: "wire/unknown-field-and-method",
    rules: ["1.5"],
    needs: ["protocol"],
    async run(t) {
      const { process, system, transport } = t.connect({ wire: { encoding: "binary" } });
      const limits = withUnknownFields(create(ResourceLimitsSchema));
      const request = withUnknownFields(create(ExecRequestSchema, { ...t.sh("echo hi"), id: t.id(), limits }));
      t.like("Exec with unknown fields", await process.exec(request), { stdout: "hi\n" });
      await system.info(withUnknownFields(create(InfoRequestSchema)));
      if (t.has("exec")) {
        const value = withUnknownFields(create(SpawnRequestSchema, { ...t.sh("exit 3"), id: t.id() }));
        const open = withUnknownFields(create(StreamRequestSchema, { execution: { case: "start", value } }));
        const reader = await new Reader(t, 0n, (signal) => process.stream(open, { signal })).begin();
        t.like("Stream with unknown fields", await reader.finish(), { exit: code(3) });
      }
      const { exec } = ProcessService.method;
      const unknown = {
        "an unknown method": { ...exec, name: "NoSuchMethod" },
        "a method of an unknown service": {
          ...exec,
          name: "NoSuchMethod",
          parent: { ...exec.parent, typeName: "guestwire.v1.NoSuchService" },
        },
      };
      for (const [what, method] of Object.entries(unknown)) {
        await t.rejects(what, transport.unary(method, t.signal, undefined, undefined, {}), {
          rpcStatus: "unimplemented",
        });
      }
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
      for (const name of ["no.such.Service", "guestwire.v1", "guestwire.v1.NoSuchService", `${SERVICES[0]}.Exec`]) {
        await t.rejects(`the health of "${name}"`, check(name), { rpcStatus: "not_found" });
      }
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
      const path = `${t.dir}/missing é%41`;
      const failed = { code: "START_FAILED", rpcStatus: "failed_precondition", errno: "ENOENT", path } as const;
      await t.rejects("Exec of a missing program", process.exec({ command: path, id: t.id() }), failed);
      if (!t.has("exec")) return;
      await t.rejects("Stream of a missing program", start(t, { command: path }, {}, process), failed);
      const reader = await start(t, t.sh("echo out; echo err >&2; exit 3"), {}, process);
      t.like("Stream's final record", await reader.finish(), { exit: code(3) });
      t.like("Stream", reader, { stdout: "out\n", stderr: "err\n" });
      const missing = { code: "NOT_FOUND", rpcStatus: "not_found" } as const;
      await t.rejects("Get of an unknown id", process.get({ id: t.id() }), missing);
      await t.rejects("Stream of an unknown id", follow(t, t.id(), {}, process), missing);
    },
  };
}

/** Adds a field of each wire type, as a caller with a later schema might. */
function withUnknownFields<M extends Message>(message: M): M {
  message.$unknown = [
    { no: 999, wireType: WireType.Varint, data: Uint8Array.of(1) },
    { no: 1000, wireType: WireType.Bit64, data: new Uint8Array(8) },
    { no: 1001, wireType: WireType.LengthDelimited, data: Uint8Array.of(2, 0xff, 0xff) },
    { no: 2 ** 29 - 1, wireType: WireType.Bit32, data: new Uint8Array(4) },
  ];
  return message;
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
