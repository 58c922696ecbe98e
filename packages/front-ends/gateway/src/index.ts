export { type Gateway, startGateway } from "./gateway.ts";
export type { GuestEntry } from "./guests/guest.ts";
export type { GatewayOptions } from "./options.ts";
