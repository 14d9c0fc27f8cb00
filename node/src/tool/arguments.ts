// What the model may send.
import { quote } from '../errors.js';

const DEFAULT_TIMEOUT_MS = 30_000;
export const MAX_TIMEOUT_MS = 120_000;
const MIN_TIMEOUT_MS = 1000;

/** The tool's arguments, as JSON Schema. A new object each time, since some frameworks change what they are given. */
export function parameters(maxTimeoutMs: number) {
  return {
    type: 'object' as const,
    properties: {
      command: {
        type: 'string' as const,
        description: 'Bash source to run. It may have many lines, with pipes and here-documents.',
      },
      timeout_ms: {
        type: 'integer' as const,
        description:
          `How long the command may run, in milliseconds: ${Math.min(DEFAULT_TIMEOUT_MS, maxTimeoutMs)} by default, ` +
          `${maxTimeoutMs} at most.`,
      },
    },
    required: ['command'],
    additionalProperties: false as const,
  };
}

type Arguments = { command: string; timeoutMs: number } | { fault: string };

export function readArguments(given: unknown, maxTimeoutMs: number): Arguments {
  const args = typeof given === 'string' ? parseJson(given) : given;
  if (typeof args !== 'object' || args === null || Array.isArray(args)) {
    return { fault: 'The arguments must be an object, such as {"command": "ls"}.' };
  }
  const { command, timeout_ms: timeout, ...rest } = args as Record<string, unknown>;
  // Ignoring one would be worse: a command meant for another `cwd` would run in the wrong folder.
  const unknown = Object.keys(rest).find((name) => rest[name] != null);
  if (unknown !== undefined) {
    return { fault: `There is no parameter ${quote(unknown)}; the only ones are "command" and "timeout_ms".` };
  }
  if (typeof command !== 'string' || !command.trim()) return { fault: '"command" must be a string of bash source.' };
  const ms = milliseconds(timeout);
  if (Number.isNaN(ms)) return { fault: '"timeout_ms" must be a number of milliseconds, such as 60000.' };
  return { command, timeoutMs: Math.min(Math.max(Math.round(ms), MIN_TIMEOUT_MS), maxTimeoutMs) };
}

function milliseconds(value: unknown): number {
  if (typeof value === 'number') return value;
  if (value != null && typeof value !== 'string') return Number.NaN;
  const text = (value ?? '').trim().toLowerCase();
  if (['', 'null', 'none'].includes(text)) return DEFAULT_TIMEOUT_MS;
  const [, number, unit] = /^(\d+(?:\.\d+)?) ?(ms|s)?$/.exec(text.replace(/[_,](?=\d{3})/g, '')) ?? [];
  return Number(number) * (unit === 's' ? 1000 : 1);
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
