import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { ChannelCredentials } from "@grpc/grpc-js";

/** `console` is one, as are most logging libraries. */
export interface Logger {
  warn(message: string): void;
  error(message: string, error: unknown): void;
}

/** Where the server is, and how this process hosts tools. */
export interface ReachOptions {
  /**
   * `host:port`, or several joined by commas. `grpcs://` in front means TLS.
   * Default: REACH_ADDRESS, else the local server.
   */
  address?: string | undefined;
  /** Default: REACH_API_KEY. Only a client with no key and no address gets the local server's admin key. */
  apiKey?: string | undefined;
  /** Paths of PEM files, any of which means TLS. Default: REACH_CA_FILE, REACH_CERT_FILE and REACH_KEY_FILE. */
  tls?: { caFile?: string; certFile?: string; keyFile?: string };
  /** Calls that a host runs at once. Default: 64. */
  concurrency?: number;
  /** How long a host that stops waits for running calls. Default: 30 s. */
  drainTimeoutMs?: number;
  /** Receives crashes and lost connections. Default: `console`. */
  logger?: Logger;
}

export interface Config extends Required<Pick<ReachOptions, "concurrency" | "drainTimeoutMs" | "logger">> {
  addresses: string[];
  apiKey: string;
  credentials: ChannelCredentials;
}

export const TIMEOUT_MS = {
  dispatch: 10_000,
  other: 60_000,
  /** Thousands of new tools must be encoded. */
  register: 900_000,
  /** The server ends a call by its tool's timeout long before. */
  execute: 900_000,
};

const ADDRESS = /^(?:(grpcs?|https?):\/\/)?(\[[\da-fA-F:.]+\]|[\w.-]+)(?::(\d{1,5}))?\/?$/;

export function configure(options: ReachOptions): Config {
  const { env } = process;
  const { concurrency = 64, drainTimeoutMs = 30_000, logger = console, tls } = options;
  if (!(concurrency >= 1)) throw new RangeError("concurrency must be at least 1");

  const given = options.address || env.REACH_ADDRESS;
  const local = given ? undefined : findLocalServer();
  const listed = given || (local?.address ?? "");
  const parsed = listed.match(/[^,\s]+/g)?.map(parseAddress) ?? [parseAddress(listed)];
  // A key that was left empty must not turn into the admin's.
  const key = "apiKey" in options ? (options.apiKey ?? "") : (env.REACH_API_KEY ?? local?.adminKey() ?? "");
  const apiKey = key.trim();
  if (!apiKey) throw new TypeError(`no API key for ${listed}; pass apiKey or set REACH_API_KEY`);
  if (/[^!-~]/.test(apiKey)) throw new TypeError("the API key has characters that no key has; copy it again");

  const [ca, privateKey, certificate] = [
    tls?.caFile || env.REACH_CA_FILE || local?.caFile,
    tls?.keyFile || env.REACH_KEY_FILE,
    tls?.certFile || env.REACH_CERT_FILE,
  ].map((file) => (file ? readFileSync(file) : null));
  const secure = tls || ca || privateKey || certificate || parsed.some(({ secure }) => secure);
  const credentials = secure
    ? ChannelCredentials.createSsl(ca, privateKey, certificate)
    : ChannelCredentials.createInsecure();
  return { addresses: parsed.map(({ address }) => address), apiKey, credentials, concurrency, drainTimeoutMs, logger };
}

function parseAddress(text: string): { address: string; secure: boolean } {
  const [, scheme, host, port = scheme === "https" ? "443" : "7420"] = ADDRESS.exec(text) ?? [];
  if (!host || +port > 65535) throw new TypeError(`the address "${text}" is not host:port or grpcs://host:port`);
  return { address: `${host}:${port}`, secure: scheme === "grpcs" || scheme === "https" };
}

function findLocalServer(): { address: string; caFile: string | null; adminKey(): string } {
  const folder = process.env.REACH_DATA_DIR || join(homedir(), ".agent-reach");
  const read = (name: string) => readFileSync(join(folder, name), "utf8");
  try {
    const { address, ca_file: caFile } = JSON.parse(read("server.json"));
    return { address, caFile, adminKey: () => read("admin.key") };
  } catch (cause) {
    const remedy = "start one with `reach serve`, or set REACH_ADDRESS and REACH_API_KEY";
    throw new Error(`no local server is running (looked in ${folder}); ${remedy}`, { cause });
  }
}
