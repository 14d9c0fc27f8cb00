export { type RunOptions, SandboxClient, type SandboxClientOptions } from './client.js';
export {
  BacklogFullError,
  ClientClosedError,
  IdConflictError,
  InvalidRequestError,
  NoWorkerError,
  OutcomeUnknownError,
  RedisUnreachableError,
  SandboxError,
} from './errors.js';
export type { RunStream } from './output.js';
export type * from './protocol.js';
export type { WaitOptions } from './watch.js';
