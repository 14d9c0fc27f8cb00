import type { OutputChunk, Reply } from './protocol.js';

/** A running command. Iterating it gives the output so far and then the rest, and ends with the command. */
export interface RunStream extends AsyncIterable<OutputChunk> {
  readonly reply: Promise<Reply>;
}

/** Keeps the chunks for its readers. They are bounded by maxOutputBytes, so a slow reader holds nothing up. */
export function runStream(run: (onOutput: (chunk: OutputChunk) => void) => Promise<Reply>): RunStream {
  const chunks: OutputChunk[] = [];
  const readers: (() => void)[] = [];
  let ended = false;
  const wake = () => {
    for (const reader of readers.splice(0)) reader();
  };
  const end = () => {
    ended = true;
    wake();
  };
  const reply = run((chunk) => {
    chunks.push(chunk);
    wake();
  });
  reply.then(end, end);
  return {
    reply,
    async *[Symbol.asyncIterator]() {
      for (let next = 0; next < chunks.length || !ended; ) {
        if (next < chunks.length) yield chunks[next++] as OutputChunk;
        else await new Promise<void>((resolve) => readers.push(resolve));
      }
      await reply;
    },
  };
}
