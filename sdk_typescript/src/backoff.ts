import { setTimeout as sleep } from "node:timers/promises";
import type { Limits } from "./connection.js";

/** A pause that doubles from 50 ms to 1 s. Its jitter keeps clients from returning all at once. */
export class Backoff {
  #since: number | undefined;
  #last = 25;

  /** Pauses, and says whether to try again: not once `patienceMs` has passed since the first pause. */
  async wait({ signal, deadline }: Limits, patienceMs = Number.POSITIVE_INFINITY): Promise<boolean> {
    this.#since ??= Date.now();
    this.#last = Math.min(2 * this.#last, 1000);
    const pause = (this.#last * (1 + Math.random())) / 2;
    if (Date.now() - this.#since >= patienceMs || Date.now() + pause >= deadline) return false;
    return sleep(pause, true, { signal }).catch(() => false);
  }
}
