import { create, type MessageInitShape } from "@bufbuild/protobuf";
import type { Connection } from "./connection.js";
import { type ReachError, translate } from "./errors.js";
import { HostRequestSchema, type HostResponse } from "./gen/agent_reach/v1/host_service_pb.js";

const WELCOME_TIMEOUT_MS = 30_000;
const CLOSE_TIMEOUT_MS = 2000;

export type Incoming = HostResponse["message"];

/** One Host RPC. It has a connection of its own, so that its successor can reach another replica. */
export class Stream {
  /** Resolves, with the cause, when nothing more can be received. */
  readonly ended: Promise<ReachError>;
  /** The server may still send it an Invoke. */
  delivering = true;
  /** The server sent GoAway. */
  retired = false;
  /** The calls that it delivered and that are not settled. */
  calls = 0;
  writable = true;

  readonly #rpc: ReturnType<Connection["host"]>;
  #timer: NodeJS.Timeout;

  constructor(connection: Connection, receive: (message: Incoming) => void) {
    this.#rpc = connection.host();
    this.#timer = setTimeout(() => this.#rpc.cancel(), WELCOME_TIMEOUT_MS);
    this.#rpc.on("data", ({ message }: HostResponse) => {
      if (message.case === "welcome" && this.writable) clearTimeout(this.#timer);
      receive(message);
    });
    this.#rpc.on("error", () => {}); // "status" follows with the same news.
    this.ended = new Promise((resolve) => {
      this.#rpc.on("status", (status) => {
        this.writable = this.delivering = false;
        clearTimeout(this.#timer);
        connection.close();
        resolve(translate(status));
      });
    });
  }

  /** Drops what it cannot send: a write's result is sent again until it is acknowledged. */
  send(message: MessageInitShape<typeof HostRequestSchema>["message"]): void {
    if (this.writable) this.#rpc.write(create(HostRequestSchema, { message }));
  }

  /** Lets the server read what was sent before the connection goes. */
  close(): void {
    if (!this.writable) return;
    this.writable = false;
    this.#rpc.end();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#rpc.cancel(), CLOSE_TIMEOUT_MS);
  }
}
