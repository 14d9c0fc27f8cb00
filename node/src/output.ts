import type { OutputChunk, Reply } from './protocol.js';

/** Passes streamed output on, and completes it from the reply, since only its head is streamed. */
export class Output {
  /** How many chunks were read from Redis. */
  count = 0;
  #attempt = 0;
  #seen = { stdout: '', stderr: '' };

  constructor(private readonly emit: (chunk: OutputChunk) => void) {}

  add(chunk: OutputChunk): void {
    this.count++;
    if (chunk.attempt !== this.#attempt) this.#begin(chunk.attempt);
    this.#seen[chunk.stream] += chunk.text;
    this.emit(chunk);
  }

  finish(reply: Reply): void {
    const { stdout, stderr } = this.#seen;
    if (reply.attempts !== this.#attempt || !reply.stdout.startsWith(stdout) || !reply.stderr.startsWith(stderr)) {
      this.#begin(Math.max(reply.attempts, this.#attempt + 1));
    }
    for (const stream of ['stdout', 'stderr'] as const) {
      const text = reply[stream].slice(this.#seen[stream].length);
      if (text) this.emit({ attempt: this.#attempt, stream, text });
    }
  }

  #begin(attempt: number): void {
    this.#attempt = attempt;
    this.#seen = { stdout: '', stderr: '' };
  }
}
