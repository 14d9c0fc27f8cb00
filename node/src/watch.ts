// Waits for one request's reply.
import type { Channels } from './channels.js';
import { ClientClosedError, NoWorkerError, OutcomeUnknownError, RedisUnreachableError } from './errors.js';
import type { Errand } from './link.js';
import { Output } from './output.js';
import type { OutputChunk, Reply, Ticket } from './protocol.js';
import type { Queue } from './queue.js';
import { decodeReply } from './reply.js';
import { Bell, onAbort } from './waiting.js';

const POLL_MS = 1000;

export interface WaitOptions {
  /** Cancels the request. The call still ends with its reply: `cancelled`, or the real outcome if it was too late. */
  signal?: AbortSignal | undefined;
  /** Receives output as it is written. If it throws, the call rejects and the command runs on. */
  onOutput?: ((chunk: OutputChunk) => void) | undefined;
}

interface Limits {
  noWorkerTimeoutMs: number;
  /** How long after the request's expiry its reply may still come. */
  overtimeMs: number;
  /** Whether this call sent the request, and so takes it back when there is no worker. */
  owner: boolean;
}

export class Watch {
  readonly #bell = new Bell();
  readonly #output: Output | undefined;
  readonly #stops: (() => void)[];
  #json: string | undefined;
  #checkAt = Infinity;
  #outputWaiting = false;
  #cancelSent = false;
  #started: number | undefined;
  #noWorkerSince: number | undefined;

  /** Starts to listen at once, so that the subscription travels beside the request and not after it. */
  constructor(
    private readonly queue: Queue,
    channels: Channels,
    private readonly ticket: Ticket,
    private readonly options: WaitOptions,
    private readonly limits: Limits,
  ) {
    const check = () => {
      this.#checkAt = 0;
      this.#bell.ring();
    };
    const read = () => {
      this.#outputWaiting = true;
      this.#bell.ring();
    };
    this.#stops = [
      onAbort(options.signal, () => this.#bell.ring()),
      channels.listen(queue.replyChannel(ticket), {
        // A reply too large to publish is announced by an empty message.
        message: (text) => {
          this.#json ||= text;
          check();
        },
        // A subscription that was in force before the request was queued has missed nothing.
        subscribed: () => this.#started !== undefined && check(),
      }),
    ];
    if (options.onOutput) {
      this.#output = new Output(options.onOutput);
      this.#stops.push(channels.listen(queue.outputChannel(ticket), { message: read, subscribed: read }));
    }
  }

  /** Call it once the request is in Redis, with the reply if that is already known. */
  async reply(known?: string): Promise<Reply> {
    this.#json = known ?? this.#json;
    this.#started = performance.now();
    this.#checkAt = Math.min(this.#checkAt, this.limits.owner ? this.#started + POLL_MS : 0);
    try {
      while (!this.#json) await this.#step({ since: performance.now(), delivered: true });
    } catch (error) {
      // The reply may have come by pub/sub in the meantime.
      if (!this.#json || !isLoss(error)) throw inDoubt(this.ticket, error);
    }
    const reply = decodeReply(this.#json, this.ticket);
    this.#output?.finish(reply);
    return reply;
  }

  stop(): void {
    for (const stop of this.#stops) stop();
  }

  async #step(errand: Errand): Promise<void> {
    if (this.options.signal?.aborted && !this.#cancelSent) {
      this.#cancelSent = true;
      await this.queue.cancel(errand, this.ticket);
    } else if (errand.since >= this.#checkAt) {
      this.#checkAt = errand.since + POLL_MS;
      this.#outputWaiting = true;
      await this.#check(errand);
    } else if (this.#output && this.#outputWaiting) {
      this.#outputWaiting = false;
      for (const chunk of await this.queue.output(errand, this.ticket, this.#output.count)) this.#output.add(chunk);
    } else {
      await this.#bell.wait(this.#checkAt - errand.since);
    }
  }

  async #check(errand: Errand): Promise<void> {
    const status = await this.queue.status(errand, this.ticket);
    if (status[0] === 'finished') {
      this.#json = status[1];
      return;
    }
    if (status[0] === 'unknown') {
      throw new OutcomeUnknownError(this.ticket, 'Redis has neither the request nor a reply to it');
    }
    const [state, workers, , expiresInMs] = status;
    const now = performance.now();
    // Workers need a moment to announce themselves again after an outage, so one starts the count anew.
    if (state === 'running' || workers > 0 || now - errand.since > POLL_MS) {
      this.#noWorkerSince = undefined;
    } else {
      this.#noWorkerSince ??= now;
      if (now - this.#noWorkerSince >= this.limits.noWorkerTimeoutMs) await this.#noWorker(errand);
    }
    if (Math.min(-expiresInMs, now - (this.#started ?? now)) > this.limits.overtimeMs) {
      throw new OutcomeUnknownError(this.ticket, `it is still ${state}, long after it should have ended`);
    }
  }

  async #noWorker(errand: Errand): Promise<void> {
    const fault = `no worker is serving the queue ${this.queue.name}; start one, or check SANDBOX_QUEUE`;
    if (!this.limits.owner) throw new NoWorkerError(`${fault}. The request is still queued`);
    if (await this.queue.withdraw(errand, this.ticket)) throw new NoWorkerError(`${fault}. Nothing ran`);
  }
}

/** Losing Redis means something else once the request may be in it. */
export function inDoubt(ticket: Ticket, error: unknown): unknown {
  return isLoss(error) ? new OutcomeUnknownError(ticket, error.message, { cause: error }) : error;
}

const isLoss = (error: unknown) => error instanceof RedisUnreachableError || error instanceof ClientClosedError;
