export * from "./example-backend.ts";
export * from "./go.ts";
export * from "./grpcurl.ts";
export * from "./openssh.ts";
export * from "./qemu-guest-agent.ts";
export * from "./sandboxd.ts";
