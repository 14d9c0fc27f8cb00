// What the model is told after it calls. Every failure says what became of the files, and what to do next.
import { SandboxError } from '../errors.js';
import type { Changes, Reply } from '../protocol.js';

// An `npm install` changes thousands of paths, which must not flood the model's context.
const MAX_PATHS = 30;
const MAX_PATH_CHARACTERS = 2000;
const MAX_WARNINGS = 10;

export const NOTHING_RAN = 'Nothing ran, and no files were changed.';
const DISCARDED = 'Its changes to files were discarded.';

const BUSY = `The workspace is busy with other commands. ${NOTHING_RAN} Try again shortly.`;

export interface BashResult {
  stdout: string;
  stderr: string;
  exitCode: number | null;
  /** Present when files changed. */
  changes?: Changes;
  /** Present when there are any. */
  warnings?: string[];
}

export function result(reply: Reply): BashResult {
  const changed = count(reply.changes) > 0;
  const warnings = shortWarnings(reply);
  if (changed && !reply.committed) warnings.push('These changes were not saved: the workspace is as it was before.');
  return {
    stdout: reply.stdout.trimEnd(),
    stderr: reply.stderr.trimEnd(),
    exitCode: reply.exitCode,
    ...(changed && { changes: shortChanges(reply.changes) }),
    ...(warnings.length > 0 && { warnings }),
  };
}

/** Explains a reply that is not `completed`. */
export function failure(reply: Reply, timeoutMs: number, maxTimeoutMs: number): string {
  const cause = sentence(reply.error?.message ?? reply.status);
  const ran = (headline: string, ...advice: string[]) =>
    [headline, ...output(reply), ...advice, ...shortWarnings(reply).map((text) => `Warning: ${text}`)].join('\n');
  switch (reply.status) {
    case 'timed_out':
      return ran(
        `Execution timed out after ${timeoutMs}ms.`,
        files(reply),
        timeoutMs < maxTimeoutMs
          ? `Raise timeout_ms (at most ${maxTimeoutMs}), or split the work into shorter steps.`
          : 'Split the work into shorter steps.',
      );
    case 'out_of_memory':
      return ran(`Execution ran out of memory. ${cause}`, files(reply));
    case 'quota_exceeded':
      return ran(`The workspace grew too large. ${cause}`, DISCARDED);
    case 'cancelled':
      return ran('Execution was cancelled.', 'No files were changed.');
    case 'interrupted':
      return ran(
        'Execution was interrupted by a fault in the sandbox.',
        `${DISCARDED} Its network calls may have taken effect, so check before repeating them.`,
      );
    case 'expired':
      return BUSY;
    case 'rejected':
      return `The command was refused. ${cause} ${NOTHING_RAN}`;
    default:
      return ran('The sandbox failed, through no fault of the command.', 'No files were changed. Try again.');
  }
}

/** Explains a call that got no reply. Addresses and settings are the host's business, and stay in the cause. */
export function noReply(error: unknown): string {
  switch (error instanceof SandboxError && error.code) {
    case 'outcome_unknown':
      return (
        'Contact with the sandbox was lost, so it is unknown whether the command ran. Its changes to files are ' +
        'saved whole or not at all: look at the files before running it again.'
      );
    case 'backlog_full':
      return BUSY;
    case 'id_reused':
      return `This call's id was already used for another command. ${NOTHING_RAN} Call the tool again.`;
    default:
      return `The sandbox is unavailable. ${NOTHING_RAN} Try once more, and tell the user if it stays unavailable.`;
  }
}

function output(reply: Reply): string[] {
  return (['stdout', 'stderr'] as const).flatMap((stream) => {
    const text = reply[stream].trimEnd();
    return text ? [`<${stream}>\n${text}\n</${stream}>`] : [];
  });
}

/** For a command that was stopped part-way. */
function files({ changes, committed }: Reply): string {
  if (count(changes) === 0) return 'No files were changed.';
  if (!committed) return DISCARDED;
  const { created, modified, deleted } = totals(changes);
  const written = named([...changes.created, ...changes.modified], created + modified);
  return [
    'Its changes so far were saved.',
    written && `These files may be incomplete: ${written}.`,
    deleted > 0 && `Deleted: ${named(changes.deleted, deleted)}.`,
  ]
    .filter(Boolean)
    .join(' ');
}

function named(paths: string[], total: number): string {
  const shown = firstPaths(paths).map((path) => JSON.stringify(path));
  return [...shown, ...(total > shown.length ? [`${total - shown.length} more`] : [])].join(', ');
}

function shortChanges(changes: Changes): Changes {
  const { created, modified, deleted } = changes;
  const short = { created: firstPaths(created), modified: firstPaths(modified), deleted: firstPaths(deleted) };
  return count(short) < count(changes) ? { ...short, totals: totals(changes) } : short;
}

function firstPaths(paths: string[]): string[] {
  let characters = 0;
  return paths.slice(0, MAX_PATHS).filter((path) => {
    characters += path.length;
    return characters <= MAX_PATH_CHARACTERS;
  });
}

function shortWarnings({ warnings }: Reply): string[] {
  const more = warnings.length - MAX_WARNINGS;
  return [...warnings.slice(0, MAX_WARNINGS), ...(more > 0 ? [`${more} more warnings were left out.`] : [])];
}

const totals = (c: Changes) =>
  c.totals ?? { created: c.created.length, modified: c.modified.length, deleted: c.deleted.length };

const count = (changes: Changes) => Object.values(totals(changes)).reduce((sum, n) => sum + n);

const sentence = (text: string) => text.charAt(0).toUpperCase() + text.slice(1).replace(/\.?$/, '.');
