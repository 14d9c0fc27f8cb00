// The bash_execute tool.
import { createHash } from 'node:crypto';
import type { SandboxClient } from '../client.js';
import { type CompanyLookup, lookUpCompany } from '../company.js';
import { checkOptions, duration } from '../options.js';
import type { Commit, Network, Reply, RunRequest, SandboxInfo } from '../protocol.js';
import { isId } from '../request.js';
import { onAbort, Turns } from '../waiting.js';
import { MAX_TIMEOUT_MS, parameters, readArguments } from './arguments.js';
import { describe } from './description.js';
import { type BashResult, failure, NOTHING_RAN, noReply, result } from './outcome.js';

const INFO_AGE_MS = 60_000;

/** The arguments of bash_execute, as JSON Schema. */
export const bashToolParameters = parameters(MAX_TIMEOUT_MS);

/** What the host, and never the model, can set. A call's settings go over its tool's, and those over the factory's. */
export interface BashToolSettings {
  signal?: AbortSignal | undefined;
  /** Merged by name. */
  env?: Record<string, string> | undefined;
  /** Merged by name. */
  meta?: Record<string, string> | undefined;
  commit?: Commit | undefined;
}

export interface BashToolCall extends BashToolSettings {
  /** Unique within the company. A call that is repeated with it gets the first one's result, and doesn't run. */
  toolCallId?: string | undefined;
}

/** The tool in no framework's terms. */
export interface BashTool {
  name: 'bash_execute';
  description: string;
  parameters: typeof bashToolParameters;
  invoke(args: unknown, call?: BashToolCall): Promise<BashResult>;
}

export interface BashToolOptions<Tool> extends BashToolSettings {
  client: SandboxClient;
  companyIdOf: CompanyLookup;
  /** Makes the framework's tool. Without it, the factory gives a plain BashTool. */
  defineTool?: ((definition: BashTool) => Tool) | undefined;
  /** The class of the errors that are meant for the model. The default is Error. */
  ToolError?: (new (message: string) => Error) | undefined;
  network?: Network | undefined;
  isolation?: RunRequest['isolation'];
  /** For each stream. The default is 30000. */
  maxOutputBytes?: number | undefined;
  /** How long a call waits for its turn before it says that the workspace is busy. The default is 60000. */
  queueTimeoutMs?: number | undefined;
}

const SETTINGS = ['signal', 'env', 'meta', 'commit'];
const OPTIONS = ['client', 'companyIdOf', 'defineTool', 'ToolError', 'network', 'isolation', 'maxOutputBytes'];

/**
 * Returns the function that makes a user's bash_execute tool. It first asks the workers what their image holds, for
 * the description, and does without if Redis is away.
 */
export async function bashToolFactory<Tool = BashTool>(
  options: BashToolOptions<Tool>,
): Promise<(userId: string, settings?: BashToolSettings) => Tool> {
  checkOptions('bashToolFactory', options, [...OPTIONS, 'queueTimeoutMs', ...SETTINGS]);
  const runner = new Runner(options);
  const { client, defineTool = (definition) => definition as Tool, network = 'none' } = options;
  let info: SandboxInfo | undefined;
  let askedAt = 0;
  const refresh = async () => {
    askedAt = performance.now();
    info = (await client.info().catch(() => undefined)) ?? info;
  };
  await refresh();

  return (userId, settings = {}) => {
    checkOptions('the tool', settings, SETTINGS);
    // For the tools made after this one: the image may have changed, or the first worker started.
    if (!info || performance.now() - askedAt > INFO_AGE_MS) void refresh();
    const own = merge(options, settings);
    const maxTimeoutMs = Math.min(info?.limits.maxTimeoutMs || MAX_TIMEOUT_MS, MAX_TIMEOUT_MS);
    return defineTool({
      name: 'bash_execute',
      description: describe(info, { network, commit: own.commit ?? 'always', maxOutputBytes: runner.maxOutputBytes }),
      parameters: parameters(maxTimeoutMs),
      invoke: (args, call) =>
        runner.invoke(userId, args, maxTimeoutMs, { ...merge(own, call ?? {}), toolCallId: call?.toolCallId }),
    });
  };
}

class Runner {
  readonly maxOutputBytes: number;
  readonly #queueTimeoutMs: number;
  // By user and not by tool, since a host may make a tool for each call.
  readonly #turns = new Turns();

  constructor(private readonly options: BashToolOptions<unknown>) {
    if (typeof options.client?.run !== 'function') throw new TypeError('client must be a SandboxClient');
    if (typeof options.companyIdOf !== 'function') throw new TypeError('companyIdOf must be a function');
    this.#queueTimeoutMs = duration('queueTimeoutMs', options.queueTimeoutMs, 60_000);
    this.maxOutputBytes = options.maxOutputBytes ?? 30_000;
    if (!Number.isSafeInteger(this.maxOutputBytes) || this.maxOutputBytes < 1) {
      throw new TypeError('maxOutputBytes must be a whole number from 1');
    }
  }

  async invoke(userId: string, given: unknown, maxTimeoutMs: number, call: BashToolCall): Promise<BashResult> {
    const args = readArguments(given, maxTimeoutMs);
    if ('fault' in args) throw this.#error(`${args.fault} ${NOTHING_RAN}`);
    const { client, network, isolation } = this.options;
    const { signal, toolCallId, ...settings } = call;
    const request = { ...args, ...settings, network, isolation, maxOutputBytes: this.maxOutputBytes };
    const deadline = performance.now() + this.#queueTimeoutMs;

    // Lookups run side by side, but reach the client in the order of the calls. The reply is wrapped so that the
    // turn ends when the request is handed over.
    const company = this.#lookUp(userId, signal);
    company.catch(() => {});
    const handed = await this.#turns.take(String(userId), async () => {
      const address = { companyId: await company, userId: userId?.toString(), id: requestId(toolCallId) };
      const queueTimeoutMs = Math.max(deadline - performance.now(), 1);
      return { reply: client.run({ ...request, ...address }, { signal, queueTimeoutMs }) };
    });
    const reply: Reply = await handed.reply.catch((error: unknown) => {
      throw this.#error(noReply(error), error);
    });
    if (reply.status !== 'completed') throw this.#error(failure(reply, args.timeoutMs, maxTimeoutMs), reply);
    return result(reply);
  }

  /** A lookup that hangs must not hold up the user's later calls for ever. */
  #lookUp(userId: string, signal: AbortSignal | undefined): Promise<string> {
    return new Promise((resolve, reject) => {
      const fail = (cause: unknown) => {
        stop();
        const what = signal?.aborted ? 'Execution was cancelled.' : "The user's workspace could not be found.";
        reject(this.#error(`${what} ${NOTHING_RAN}`, cause));
      };
      const unlisten = onAbort(signal, () => fail(signal?.reason));
      const timer = setTimeout(() => fail(new Error('companyIdOf did not answer in time')), this.#queueTimeoutMs);
      const stop = () => {
        unlisten();
        clearTimeout(timer);
      };
      if (signal?.aborted) fail(signal.reason);
      else lookUpCompany(this.options.companyIdOf, userId).finally(stop).then(resolve, fail);
    });
  }

  /** The cause, a Reply or an error, is for the host's logs. Like Error's own, it stays out of JSON. */
  #error(message: string, cause?: unknown): Error {
    const error = new (this.options.ToolError ?? Error)(message);
    if (cause !== undefined)
      Reflect.defineProperty(error, 'cause', { value: cause, configurable: true, writable: true });
    return error;
  }
}

function merge(under: BashToolSettings, over: BashToolSettings): BashToolSettings {
  return {
    signal: over.signal ?? under.signal,
    env: { ...under.env, ...over.env },
    meta: { ...under.meta, ...over.meta },
    commit: over.commit ?? under.commit,
  };
}

/** Some providers' ids hold characters that ours can't. */
function requestId(toolCallId: string | undefined): string | undefined {
  if (!toolCallId) return undefined;
  const text = String(toolCallId);
  return isId(text) ? text : createHash('sha256').update(text).digest('hex');
}
