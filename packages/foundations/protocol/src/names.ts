import { ErrorCode, Started, StartStep } from "./gen/guestwire/v1/errors_pb.ts";
import { Status, StopCause } from "./gen/guestwire/v1/execution_pb.ts";
import { FileType } from "./gen/guestwire/v1/files_pb.ts";
import { FileEventType } from "./gen/guestwire/v1/watch_pb.ts";

type Member<E> = Exclude<keyof E & string, "UNSPECIFIED">;

/** Converts between a schema enum and the strings that the agent, the client and the CLI use for it. */
export interface EnumNames<Name extends string, Value> {
  readonly all: readonly Name[];
  value(name: Name | undefined): Value;
  /** Undefined for the unspecified value, and for one from a later revision. */
  name(value: Value): Name | undefined;
}

function enumNames<Name extends string, Value>(
  members: object,
  spell: (member: string) => string,
): EnumNames<Name, Value> {
  const pairs = Object.entries(members)
    .filter(([, value]) => typeof value === "number" && value !== 0)
    .map(([member, value]): [Name, Value] => [spell(member) as Name, value]);
  const values = new Map<Name | undefined, Value>(pairs);
  const names = new Map(pairs.map(([name, value]) => [value, name]));
  return {
    all: pairs.map(([name]) => name),
    value: (name) => values.get(name) ?? (0 as Value),
    name: (value) => names.get(value),
  };
}

const lower = (member: string): string => member.toLowerCase();

export type ErrorCodeName = Member<typeof ErrorCode>;
export type StatusName = Lowercase<Member<typeof Status>>;
export type StopCauseName = Lowercase<Member<typeof StopCause>>;
export type StartedName = Lowercase<Member<typeof Started>>;
export type StartStepName = Lowercase<Member<typeof StartStep>>;
export type FileTypeName = Lowercase<Member<typeof FileType>>;
export type FileEventTypeName = Lowercase<Member<typeof FileEventType>>;

export const errorCodes = enumNames<ErrorCodeName, ErrorCode>(ErrorCode, (member) => member);
export const statuses = enumNames<StatusName, Status>(Status, lower);
export const stopCauses = enumNames<StopCauseName, StopCause>(StopCause, lower);
export const startedStates = enumNames<StartedName, Started>(Started, lower);
export const startSteps = enumNames<StartStepName, StartStep>(StartStep, lower);
export const fileTypes = enumNames<FileTypeName, FileType>(FileType, lower);
export const fileEventTypes = enumNames<FileEventTypeName, FileEventType>(FileEventType, lower);

export function isActive(status: StatusName): boolean {
  return status === "starting" || status === "running" || status === "cancelling";
}
