/**
 * The plain form of a message, which is what callers pass and get. It follows from the protos: `xJson` is `x`, as a
 * value; a Duration `x` is `xMs`; a Timestamp is a Date; an enum is its lower-case name; a User may be just its id.
 */
import {
  create,
  type DescEnum,
  type DescField,
  type DescMessage,
  type Message,
  type MessageShape,
} from "@bufbuild/protobuf";
import {
  type Duration,
  durationFromMs,
  type Timestamp,
  timestampDate,
  timestampFromDate,
} from "@bufbuild/protobuf/wkt";
import type { User } from "./gen/agent_reach/v1/user_pb.js";
import { type Json, parseJson, stringifyJson } from "./json.js";

type Protos = typeof import("./gen/agent_reach/v1/call_pb.js") &
  typeof import("./gen/agent_reach/v1/catalog_service_pb.js") &
  typeof import("./gen/agent_reach/v1/confirmation_pb.js") &
  typeof import("./gen/agent_reach/v1/dispatch_pb.js") &
  typeof import("./gen/agent_reach/v1/dispatch_service_pb.js") &
  typeof import("./gen/agent_reach/v1/finding_pb.js") &
  typeof import("./gen/agent_reach/v1/report_service_pb.js") &
  typeof import("./gen/agent_reach/v1/tool_pb.js");

type NamesIfOf<Enum, V> = Enum extends { UNSPECIFIED: number }
  ? V extends Enum[keyof Enum]
    ? Lowercase<keyof Enum & string>
    : never
  : never;
type EnumName<V> = { [Name in keyof Protos]: NamesIfOf<Protos[Name], V> }[keyof Protos];

type PlainKey<K, V> = K extends `$${string}`
  ? never
  : K extends `${infer Name}Json`
    ? Name
    : NonNullable<V> extends Duration | Duration[]
      ? `${K & string}Ms`
      : K;

// biome-ignore format: a table reads better than a staircase
type PlainValue<V, Way> =
  V extends Duration | bigint ? number :
  V extends Timestamp ? Date :
  V extends Message ? (Way extends "out" ? Plain<V> : V extends User ? string | Init<V> : Init<V>) :
  V extends (infer Item)[] ? (Way extends "out" ? PlainValue<Item, Way>[] : readonly PlainValue<Item, Way>[]) :
  V extends number ? (`${number}` extends `${V}` ? number : EnumName<V>) :
  V extends Record<string, infer Item> ? Record<string, PlainValue<Item, Way>> :
  V;

/** A message as it is returned. */
export type Plain<M> = {
  [K in keyof M as PlainKey<K, M[K]>]: K extends `${string}Json` ? Json : PlainValue<M[K], "out">;
};

/** A message as it is passed: any field may be left out. */
export type Init<M> = {
  [K in keyof M as PlainKey<K, M[K]>]?: K extends `${string}Json` ? unknown : PlainValue<M[K], "in"> | undefined;
};

type Fields = Record<string, unknown>;

const DURATION = "google.protobuf.Duration";
const TIMESTAMP = "google.protobuf.Timestamp";

const isJson = (field: DescField) => field.name.endsWith("_json");
const plainName = (field: DescField) =>
  field.message?.typeName === DURATION ? `${field.localName}Ms` : field.localName.replace(/Json$/, "");
const plainValues = (kind: DescEnum) => kind.values.map((value) => value.localName.toLowerCase());

export function toPlain<D extends DescMessage>(schema: D, message: MessageShape<D>): Plain<MessageShape<D>> {
  const plain: Fields = {};
  for (const field of schema.fields) {
    const value = (message as Fields)[field.localName];
    if (value !== undefined) plain[plainName(field)] = each(field, value, (item) => outward(field, item));
  }
  return plain as Plain<MessageShape<D>>;
}

/** Throws a TypeError for an unknown name: a misspelt `idempotencyKey` or `dedupeOn` must not just vanish. */
export function fromPlain<D extends DescMessage>(schema: D, plain: Init<MessageShape<D>>): MessageShape<D> {
  const message = create(schema);
  for (const [name, value] of Object.entries(plain)) {
    const field = schema.fields.find((field) => plainName(field) === name);
    if (!field) throw unknown(`field of ${schema.name}`, name, schema.fields.map(plainName));
    if (value != null) (message as Fields)[field.localName] = each(field, value, (item) => inward(field, item));
  }
  return message;
}

function each(field: DescField, value: unknown, convert: (item: unknown) => unknown): unknown {
  if (field.fieldKind === "map") {
    return Object.fromEntries(Object.entries(value as Fields).map(([key, item]) => [key, convert(item)]));
  }
  if (field.fieldKind !== "list") return convert(value);
  if (!Array.isArray(value)) throw new TypeError(`${plainName(field)} must be an array`);
  return value.map(convert);
}

function outward(field: DescField, value: unknown): unknown {
  if (isJson(field)) return value ? parseJson(value as string) : null;
  if (field.enum) return field.enum.value[value as number]?.localName.toLowerCase() ?? "unspecified";
  if (!field.message) return typeof value === "bigint" ? Number(value) : value;
  if (field.message.typeName === TIMESTAMP) return timestampDate(value as Timestamp);
  if (field.message.typeName !== DURATION) return toPlain(field.message, value as Message);
  const { seconds, nanos } = value as Duration;
  return Number(seconds) * 1000 + nanos / 1e6;
}

function inward(field: DescField, value: unknown): unknown {
  if (isJson(field)) return stringifyJson(value);
  if (field.enum) {
    const known = plainValues(field.enum);
    const found = field.enum.values[known.indexOf(value as string)];
    if (!found) throw unknown(plainName(field), String(value), known.slice(1));
    return found.number;
  }
  if (!field.message) return value;
  if (field.message.typeName === TIMESTAMP) return timestampFromDate(value as Date);
  if (field.message.typeName === DURATION) return durationFromMs(Math.ceil(value as number));
  const isId = field.message.name === "User" && typeof value === "string";
  if (!isId && typeof value !== "object") throw new TypeError(`${plainName(field)} must not be a ${typeof value}`);
  return fromPlain(field.message, (isId ? { id: value } : value) as Fields);
}

function unknown(what: string, name: string, known: string[]): TypeError {
  return new TypeError(`unknown ${what}: "${name}"; expected one of ${known.join(", ")}`);
}
