import * as z from "zod/v4/core";
import { type ToolDefinition, ToolDefinitionSchema } from "./gen/agent_reach/v1/tool_pb.js";
import type { Json } from "./json.js";
import { fromPlain, type Init } from "./plain.js";
import { jsonSchema, parseArguments } from "./schema.js";
import type { User } from "./types.js";

/** Describes a tool. `parameters` and `resultSchema` take a Zod schema or JSON Schema. */
export interface Definition extends Init<ToolDefinition> {
  name: string;
}

/** What a running tool knows of its call. */
export interface Call {
  /** The id of the call's record. */
  id: string;
  user: User | undefined;
  /** Set for a write, and the same on each attempt. Pass it on to what has the effect. */
  idempotencyKey: string;
  /** When the caller stops waiting. */
  deadline: Date;
  /** Aborts for a read, at its deadline or when nobody waits. Never for a write, which must not stop halfway. */
  signal: AbortSignal;
  sessionId: string;
  traceparent: string;
  /** This is a health check. */
  probe: boolean;
}

type Arguments<Schema> = Schema extends z.$ZodType ? z.output<Schema> : { [name: string]: Json };

export interface ToolOptions<Schema> extends Definition {
  parameters?: Schema;
  /**
   * Returns any JSON value. To refuse a call without having changed anything, throw a ToolError. Anything else that
   * is thrown is a crash: the model does not see its text, and a write's outcome is unknown.
   */
  run(args: Arguments<Schema>, call: Call): unknown;
}

/** A definition with the function that runs it. Make one with `tool`. */
export interface Tool {
  readonly definition: ToolDefinition;
  run(args: Json, call: Call): Promise<unknown>;
}

/** Joins a definition and its function. The type of the function's arguments follows from `parameters`. */
export function tool<Schema = undefined>({ run, ...definition }: ToolOptions<Schema>): Tool {
  if (typeof run !== "function") throw new TypeError(`tool "${definition.name}" has no run function`);
  const parameters = definition.parameters ?? { type: "object", properties: {}, additionalProperties: false };
  return {
    definition: definitionMessage({ ...definition, parameters }),
    async run(json, call) {
      const args = parameters instanceof z.$ZodType ? await parseArguments(parameters, json) : json;
      return run(args as Arguments<Schema>, call);
    },
  };
}

export function definitionMessage(definition: Definition): ToolDefinition {
  return fromPlain(ToolDefinitionSchema, {
    ...definition,
    parameters: jsonSchema(definition.parameters, "input"),
    resultSchema: jsonSchema(definition.resultSchema, "output"),
  });
}
