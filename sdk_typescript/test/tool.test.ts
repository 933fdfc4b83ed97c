import assert from "node:assert/strict";
import { test } from "node:test";
import { z } from "zod";
import * as mini from "zod/mini";
import { z as z3 } from "zod/v3";
import { type Call, parseJson, ToolError, tool } from "../src/index.js";

const received = (parameters: unknown, text: string) =>
  tool({ name: "t", parameters, run: (args) => args }).run(parseJson(text), {} as Call);
const schemaOf = (parameters: unknown) =>
  JSON.parse(tool({ name: "t", parameters, run() {} }).definition.parametersJson);

test("the schema is that of what the model must send", () => {
  const parameters = z.object({ id: z.bigint().describe("订单号"), by: z.date(), note: z.string().default("") });
  assert.deepEqual(schemaOf(parameters), {
    type: "object",
    properties: {
      id: { type: "integer", description: "订单号" },
      by: { type: "string", format: "date-time" },
      note: { type: "string", default: "" },
    },
    required: ["id", "by"],
    additionalProperties: false,
  });
  assert.deepEqual(schemaOf(z.looseObject({})).additionalProperties, {});
  assert.deepEqual(schemaOf(mini.object({ id: mini.string() })).required, ["id"]);
  assert.deepEqual(schemaOf({ type: "object" }), { type: "object" });
});

test("an intersection of objects can still be satisfied", () => {
  const schema = schemaOf(z.object({ a: z.string() }).and(z.object({ b: z.string() })));
  for (const part of schema.allOf ?? []) assert.notEqual(part.additionalProperties, false);
});

test("the arguments' type follows from the schema", async () => {
  const double = tool({
    name: "double",
    parameters: z.object({ count: z.bigint(), unit: z.enum(["kg", "lb"]).default("kg") }),
    run({ count, unit }) {
      // @ts-expect-error: no such unit
      assert(unit !== "oz");
      return `${count * 2n} ${unit}`;
    },
  });
  assert.equal(await double.run({ count: 2 }, {} as Call), "4 kg");
});

test("bigints and dates arrive as such, however deep and whatever their size", async () => {
  const line = z.union([z.object({ sku: z.string(), id: z.number() }), z.object({ id: z.bigint() })]);
  const parameters = z.object({
    ids: z.array(z.bigint().nullable()),
    lines: z.record(z.string(), line),
    by: z.date(),
    mass: z.number(),
    plain: z.bigint().transform(String),
  });
  const text = `{"ids": [1, null, 9007199254740993], "lines": {"a": {"id": 5}, "b": {"sku": "x", "id": 5}},
    "by": "2026-01-02T03:04:05+08:00", "mass": 100000000000000000000, "plain": 7}`;
  assert.deepEqual(await received(parameters, text), {
    ids: [1n, null, 9007199254740993n],
    lines: { a: { id: 5n }, b: { sku: "x", id: 5 } },
    by: new Date("2026-01-01T19:04:05Z"),
    mass: 1e20,
    plain: "7",
  });
});

test("what the schema refuses, or would round, is a business error that names the argument", async () => {
  const cases = [
    [z.number(), "9007199254740993"],
    [z.coerce.bigint().positive(), "0"],
    [z.bigint(), "1.5"],
    [z.date(), '"order 5"'],
    [z.date(), '"2024-02-31T00:00:00Z"'],
    [z.string().refine(async (text) => text.startsWith("SO-")), '"100"'],
    [z.preprocess(Number, z.bigint()), "1"],
    [z.preprocess(String, z.date()), '"2026-01-02"'],
  ] as const;
  for (const [order, text] of cases) {
    await assert.rejects(received(z.object({ order }), `{"order": ${text}}`), (error) => {
      return error instanceof ToolError && error.message.includes("order");
    });
  }
});

test("a schema that would never settle is refused", async () => {
  const order = z.bigint().and(z.number());
  await assert.rejects(received(z.object({ order }), '{"order": 1}'), ToolError);
});

test("a definition is written in plain form", () => {
  const { definition } = tool({
    name: "t",
    securityLevel: "write",
    timeoutMs: 1500,
    retry: { backoffMs: [100] },
    probe: { arguments: { id: 9007199254740993n } },
    boundParameters: { owner: "user.id" },
    run() {},
  });
  assert.equal(definition.securityLevel, 2);
  assert.deepEqual([definition.timeout?.seconds, definition.timeout?.nanos], [1n, 5e8]);
  assert.equal(definition.retry?.backoff[0]?.nanos, 1e8);
  assert.equal(definition.probe?.argumentsJson, '{"id":9007199254740993}');
  assert.deepEqual(definition.boundParameters, { owner: "user.id" });
});

test("a mistake in a definition is an error at once, also without the compiler", () => {
  // @ts-expect-error
  assert.throws(() => tool({ name: "t", dedupe_on: ["id"], run() {} }), /"dedupe_on".*dedupeOn/);
  // @ts-expect-error
  assert.throws(() => tool({ name: "t", securityLevel: "read", run() {} }), /"read".*readonly, write, sensitive/);
  // @ts-expect-error
  assert.throws(() => tool({ name: "t", aliases: "退款", run() {} }), /aliases must be an array/);
  // @ts-expect-error
  assert.throws(() => tool({ name: "t" }), /run/);
  // A bare shape, and a Zod 3 schema, would otherwise be taken for JSON Schema.
  assert.throws(() => tool({ name: "t", parameters: { id: z.string() }, run() {} }), /z\.object/);
  assert.throws(() => tool({ name: "t", parameters: z3.object({}), run() {} }), /Zod 4/);
});
