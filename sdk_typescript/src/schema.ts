/** What differs between a Zod schema and JSON: a bigint is written as an integer, and a Date as RFC 3339 text. */
import * as z from "zod/v4/core";
import { ToolError } from "./errors.js";
import type { Json } from "./json.js";

const MOST_ROUNDS = 8;

/** The JSON Schema of a Zod schema. Anything else is taken to be JSON Schema already. */
export function jsonSchema(schema: unknown, io: "input" | "output"): unknown {
  if (!(schema instanceof z.$ZodType)) {
    const isSchemaObject = (value: unknown) => Object(value)["~standard"] !== undefined;
    if (isSchemaObject(schema) || Object.values(schema ?? {}).some(isSchemaObject)) {
      throw new TypeError("a schema must be JSON Schema or from Zod 4, such as z.object({ ... })");
    }
    return schema;
  }
  const { $schema: _, ...derived } = z.toJSONSchema(schema, {
    io,
    unrepresentable: "any",
    override({ zodSchema, jsonSchema }) {
      const kind = zodSchema._zod.def.type;
      if (kind === "bigint") jsonSchema.type = "integer";
      if (kind === "date") Object.assign(jsonSchema, { type: "string", format: "date-time" });
      // Zod would drop a misspelt argument in silence. Refused by the server, it comes back with a hint.
      if (kind === "object") jsonSchema.additionalProperties ??= false;
    },
  });
  return derived;
}

/** Applies the schema's defaults, refinements and transforms. What it refuses is a ToolError that the model can act on. */
export async function parseArguments<Schema extends z.$ZodType>(schema: Schema, json: Json): Promise<z.output<Schema>> {
  // A round converts all that Zod has seen. Another is needed only for what a pipe or a union kept from it.
  for (let round = 0; ; round++) {
    const parsed = await z.safeParseAsync(schema, json);
    if (parsed.success) return parsed.data;
    const conversions = parsed.error.issues.flatMap((issue) => conversionsFor(issue, json, []) ?? []);
    if (conversions.length === 0 || round === MOST_ROUNDS) {
      throw new ToolError(
        `The tool did not run. Correct these arguments and call it again:\n${z.prettifyError(parsed.error)}`,
      );
    }
    for (const convert of conversions) convert();
  }
}

type Holder = Record<PropertyKey, unknown> | undefined;

/** JSON cannot say whether 5 is a number or a bigint. Zod's complaint does, however deep and through any union. */
function conversionsFor(issue: z.$ZodIssue, json: Json, outer: PropertyKey[]): (() => void)[] | undefined {
  const path = [...outer, ...issue.path];
  if (issue.code === "invalid_union") {
    const branches = issue.errors.map((issues) => issues.map((inner) => conversionsFor(inner, json, path)));
    return branches.find((branch) => branch.every((found) => found !== undefined))?.flat();
  }
  const key = path.pop();
  const holder = path.reduce((value, step) => value?.[step] as Holder, json as Holder);
  if (issue.code !== "invalid_type" || key === undefined || !holder) return undefined;
  const converted = convert(holder[key], issue.expected);
  return converted === undefined ? undefined : [() => Object.defineProperty(holder, key, { value: converted })];
}

function convert(value: unknown, expected: string): unknown {
  if (expected === "bigint" && Number.isSafeInteger(value)) return BigInt(value as number);
  if (expected === "date" && typeof value === "string") return isDate(value) ? new Date(value) : undefined;
  const fits = typeof value === "bigint" && Number.isFinite(Number(value)) && BigInt(Number(value)) === value;
  return expected === "number" && fits ? Number(value) : undefined;
}

const DATE_TIME = z.regexes.datetime({ offset: true });

/** `new Date` makes something of almost any text, February 31 included. */
function isDate(text: string): boolean {
  return DATE_TIME.test(text) || z.regexes.date.test(text);
}
