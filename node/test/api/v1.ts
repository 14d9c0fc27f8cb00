// Version 1's types. This is compiled, and never run. Never change or remove a line: users' code is written like it.
import type * as api from '@dashback/sandbox';

/** Compiles only if T has these members. */
type Has<T, Names extends keyof T> = Names;
/** Compiles only if T takes these values. */
type Takes<T, Values extends T> = Values;

type Envelope = 'v' | 'companyId' | 'id' | 'userId' | 'meta' | 'expiresAt';
type Kinds = 'created' | 'modified' | 'deleted';
type Settings = 'signal' | 'env' | 'meta' | 'commit';

export type Requests = [
  Has<api.RunRequest, Envelope | 'command' | 'timeoutMs' | 'stdin' | 'env' | 'cwd' | 'maxOutputBytes'>,
  Has<api.RunRequest, 'isolation' | 'network' | 'commit' | 'files' | 'collect' | 'stream'>,
  Has<api.HistoryRequest, Envelope | 'byUser' | 'path' | 'withMeta' | 'cursor' | 'limit'>,
  Has<api.DiffRequest, Envelope | 'commandId' | 'paths'>,
  Has<api.UndoRequest, Envelope | 'commandId' | 'commit'>,
  Has<api.RestoreRequest, Envelope | 'commandId' | 'paths' | 'commit'>,
  Has<api.Ticket, 'companyId' | 'id' | 'hash'>,
  Takes<api.RunRequest['isolation'], 'warm' | 'ephemeral'>,
  Takes<api.Network, 'none' | 'api' | 'egress' | 'bridge'>,
  Takes<api.Commit, 'always' | 'on_success' | 'never'>,
];

export type Replies = [
  Has<api.Reply, 'v' | 'companyId' | 'id' | 'hash' | 'worker' | 'attempts' | 'status' | 'exitCode'>,
  Has<api.Reply, 'stdout' | 'stderr' | 'stdoutBytes' | 'stderrBytes' | 'truncated' | 'committed' | 'changes'>,
  Has<api.Reply, 'files' | 'filesTruncated' | 'diffs' | 'history' | 'nextCursor' | 'warnings'>,
  Has<api.Reply['usage'], 'cpuMs' | 'peakMemoryBytes'>,
  Has<api.Reply['timings'], 'queueMs' | 'hydrateMs' | 'runMs' | 'commitMs'>,
  Has<NonNullable<api.Reply['error']>, 'code' | 'message'>,
  Has<api.Changes, Kinds>,
  Has<NonNullable<api.Changes['totals']>, Kinds>,
  Has<api.FileDiff, 'path' | 'change' | 'diff' | 'note'>,
  Has<api.HistoryEntry, 'id' | 'type' | 'userId' | 'meta' | 'command' | 'finishedAt' | 'image' | 'status'>,
  Has<api.HistoryEntry, 'exitCode' | 'committed' | 'changes' | 'undoable' | 'network' | 'destinations'>,
  Has<api.OutputChunk, 'attempt' | 'stream' | 'text'>,
  Takes<api.Status, 'completed' | 'timed_out' | 'out_of_memory' | 'cancelled' | 'quota_exceeded'>,
  Takes<api.Status, 'rejected' | 'expired' | 'interrupted' | 'failed'>,
];

export type Client = [
  Has<api.SandboxClientOptions, 'redisUrl' | 'redis' | 'queue'>,
  Has<api.SandboxClientOptions, 'connectTimeoutMs' | 'outageTimeoutMs' | 'noWorkerTimeoutMs'>,
  Has<api.RunOptions, 'signal' | 'onOutput' | 'queueTimeoutMs'>,
  Has<api.WaitOptions, 'signal' | 'onOutput'>,
  Has<api.RunStream, 'reply' | typeof Symbol.asyncIterator>,
  Has<api.SandboxError, 'code'>,
  Has<api.OutcomeUnknownError, 'ticket'>,
  Takes<Awaited<ReturnType<api.SandboxClient['cancel']>>, 'cancelling' | 'finished' | 'unknown'>,
];

export const client = (given: api.SandboxClient) =>
  given satisfies {
    run: (request: api.RunRequest, options?: api.RunOptions) => Promise<api.Reply>;
    stream: (request: api.RunRequest, options?: Omit<api.RunOptions, 'onOutput'>) => api.RunStream;
    enqueue: (request: api.RunRequest) => Promise<api.Ticket>;
    wait: (ticket: api.Ticket, options?: api.WaitOptions) => Promise<api.Reply>;
    cancel: (ticket: api.Ticket) => Promise<string>;
    history: (request: api.HistoryRequest) => Promise<api.Reply>;
    diff: (request: api.DiffRequest) => Promise<api.Reply>;
    undo: (request: api.UndoRequest) => Promise<api.Reply>;
    restore: (request: api.RestoreRequest) => Promise<api.Reply>;
    close: () => Promise<void>;
  };

export type Tool = [
  Has<api.BashToolOptions<unknown>, Settings | 'client' | 'companyIdOf' | 'defineTool' | 'ToolError'>,
  Has<api.BashToolOptions<unknown>, 'network' | 'isolation' | 'maxOutputBytes' | 'queueTimeoutMs'>,
  Has<api.BashToolSettings, Settings>,
  Has<api.BashToolCall, Settings | 'toolCallId'>,
  Has<api.BashTool, 'name' | 'description' | 'parameters' | 'invoke'>,
  Has<api.BashResult, 'stdout' | 'stderr' | 'exitCode' | 'changes' | 'warnings'>,
];

export type Sync = [
  Has<api.VfsSyncOptions, 'pool' | 'root' | 'companyIdOf' | 'maxFileBytes'>,
  Has<api.VfsSyncOptions, 'table' | 'companyColumn' | 'pathColumn' | 'contentColumn' | 'pathPrefix'>,
  Has<api.VfsSync, 'resolveVfsRoot' | 'prepareVfs' | 'syncVfsToDb'>,
  Has<api.PrepareResult, 'folder' | 'skipped'>,
  Has<api.SyncResult, Kinds | 'skipped'>,
  Has<api.SyncResult['conflicts'][number], 'path' | 'savedAs'>,
  Has<api.SyncResult['refused'][number], 'path' | 'reason'>,
];

export type Token = [
  Has<api.TokenVerifierOptions, 'secrets' | 'issuer' | 'audience'>,
  Has<api.TokenClaims, 'companyId' | 'userId' | 'requestId' | 'tokenId' | 'expiresAt'>,
];
