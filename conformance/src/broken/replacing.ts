// Lets a fault stand in for any method of a service, and make whatever calls it likes to the sound backend.
import type { DescService } from "@bufbuild/protobuf";
import { type Client, createClient, type Transport } from "@connectrpc/connect";
import {
  FileService,
  ProcessService,
  SessionService,
  SyncService,
  SystemService,
  TunnelService,
  WatchService,
} from "@guestwire/protocol";

const SERVICES = [FileService, ProcessService, SessionService, SyncService, SystemService, TunnelService, WatchService];

/** The methods of all those services, whose names all differ. */
export type Methods = Client<typeof FileService> &
  Client<typeof ProcessService> &
  Client<typeof SyncService> &
  Client<typeof SystemService> &
  Client<typeof SessionService> &
  Client<typeof TunnelService> &
  Client<typeof WatchService>;

type Served<Request> =
  Request extends AsyncIterable<infer Message>
    ? AsyncIterable<Served<Message>>
    : Extract<Request, { $typeName: string }>;

/**
 * Replacement methods. Each receives the request and the real backend's methods, whose calls are aborted when its own
 * call ends.
 */
export type Replacements = {
  [Name in keyof Methods]?: (request: Served<Parameters<Methods[Name]>[0]>, real: Methods) => ReturnType<Methods[Name]>;
};

type AnyMethod = (request: unknown, options?: unknown) => unknown;

/** The methods of the backend behind `transport`, but for those that `replacements` has. */
export function replacing(transport: Transport, replacements: Replacements = {}): Methods {
  const sound = SERVICES.flatMap((service: DescService) => Object.entries(createClient(service, transport))) as [
    string,
    AnyMethod,
  ][];
  const boundTo = (options: unknown) =>
    Object.fromEntries(
      sound.map(([name, method]) => [name, (request: unknown, own = options) => method(request, own)]),
    );
  const methods = sound.map(([name, method]): [string, AnyMethod] => {
    const replacement = replacements[name as keyof Methods] as AnyMethod | undefined;
    return [name, replacement ? (request, options) => replacement(request, boundTo(options)) : method];
  });
  return Object.fromEntries(methods) as Methods;
}
