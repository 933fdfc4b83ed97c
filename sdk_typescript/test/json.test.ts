import assert from "node:assert/strict";
import { test } from "node:test";
import { type Json, parseJson, stringifyJson } from "../src/index.js";

function randomValues(seed: number): (depth: number) => Json {
  const pick = <T>(items: readonly T[]): T => {
    seed = (seed * 48271) % 2147483647;
    return items[seed % items.length] as T;
  };
  const texts = ["", "9007199254740993", '"', "\\", "快递📦", "\ud800", "__proto__", "toJSON", "isLosslessNumber"];
  const leaves = [null, true, 0, -1.5, 1e300, 0.1 + 0.2, 2 ** 53 - 1, 2n ** 53n, -9007199254740993n, 10n ** 40n];
  return function value(depth): Json {
    const items = Array.from({ length: depth && pick([0, 1, 2, 3, 4]) }, () => value(depth - 1));
    return pick([pick(leaves), pick(texts), items, Object.fromEntries(items.map((item) => [pick(texts), item]))]);
  };
}

test("any value survives a round trip", () => {
  const value = randomValues(7);
  for (let round = 0; round < 2000; round++) {
    const sent = value(4);
    assert.deepEqual(parseJson(stringifyJson(sent)), sent);
  }
});

test("a large integer is a bigint, and is written without quotes", () => {
  const text = '{"id":9007199254740993,"count":3,"text":"9007199254740993"}';
  assert.deepEqual(parseJson(text), { id: 9007199254740993n, count: 3, text: "9007199254740993" });
  assert.equal(stringifyJson(parseJson(text)), text);
});

test("nothing is dropped in silence", () => {
  assert.equal(stringifyJson({ set: new Set([1n]), map: new Map([["a", 1]]) }), '{"set":[1],"map":{"a":1}}');
  for (const value of [{ amount: Number.NaN }, [Promise.resolve()], () => {}]) {
    assert.throws(() => stringifyJson(value), /is not JSON/);
  }
});
