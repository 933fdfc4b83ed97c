import { randomUUID } from "node:crypto";
import { isInteger, parse } from "lossless-json";

/** A JSON value. An integer beyond `Number.MAX_SAFE_INTEGER` is a bigint. */
export type Json = null | boolean | number | bigint | string | Json[] | { [key: string]: Json };

/** `JSON.parse`, but an integer that a number would round becomes a bigint. */
export function parseJson(text: string): Json {
  // Every unsafe integer has at least 16 digits, and the built-in parser is much faster.
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  return parse(text, null, {
    parseNumber: (digits) => (isInteger(digits) && !Number.isSafeInteger(+digits) ? BigInt(digits) : +digits),
    onDuplicateKey: ({ newValue }) => newValue,
  }) as Json;
}

// Node 20 has no JSON.rawJSON. A bigint goes in as a string behind a mark that no data can hold, and loses its quotes.
const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, "g");

/**
 * `JSON.stringify`, but a bigint is written exactly, and a Map or a Set keeps its contents. NaN and the infinities are
 * errors, unless `lenient` makes them `null`.
 */
export function stringifyJson(value: unknown, { lenient = false } = {}): string {
  const text = JSON.stringify(value ?? null, (_key, item: unknown) => {
    if (typeof item === "bigint") return `${MARK}${item}`;
    if (typeof item === "number" && !Number.isFinite(item) && !lenient) throw new TypeError(`${item} is not JSON`);
    if (item instanceof Promise) throw new TypeError("a Promise is not JSON; is an await missing?");
    if (item instanceof Set) return [...item];
    return item instanceof Map ? Object.fromEntries(item) : item;
  });
  if (text === undefined) throw new TypeError(`a ${typeof value} is not JSON`);
  return text.replace(MARKED, "$1");
}
