export * from "./gen/guestwire/v1/errors_pb.ts";
export * from "./gen/guestwire/v1/execution_pb.ts";
export * from "./gen/guestwire/v1/files_pb.ts";
export * from "./gen/guestwire/v1/frames_pb.ts";
export * from "./gen/guestwire/v1/process_pb.ts";
export * from "./gen/guestwire/v1/system_pb.ts";
export * from "./gen/guestwire/v1/tunnel_pb.ts";
