// Real workers and Redis servers that belong to one test.
import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';
import { root, settings } from './services.mjs';

export const run = promisify(execFile);

/** The environment without the developer's own settings, or those that npm gives to its scripts. */
export const cleanEnv = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^(SANDBOX_|NODE_TEST_|npm_(package|lifecycle|config_local))/.test(name),
  ),
);

/** Starts a program, and waits for a line of its log. */
async function start(scope, program, args, { env = cleanEnv, ready }) {
  const child = spawn(program, args, { env, stdio: ['ignore', 'pipe', 'pipe'] });
  const log = [];
  const exited = once(child, 'close').then(([code]) => code);
  const stop = (signal = 'SIGTERM') => {
    child.kill(signal);
    return exited;
  };
  scope.defer(() => stop());
  await new Promise((resolve, reject) => {
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on('line', (line) => {
        log.push(line);
        if (ready.test(line)) resolve();
      });
    }
    exited.then(() => reject(new Error(`${program} ended before it was ready:\n${log.join('\n')}`)), reject);
  });
  return { stop, log };
}

/** A queue, a schema and a worker that serves them. `adopt` makes a table for the worker to adopt. */
export async function deployment(scope, overrides = {}, adopt = undefined) {
  const queue = scope.queue();
  const { pool, url } = await scope.database();
  const env = {
    ...cleanEnv,
    ...settings,
    SANDBOX_QUEUE: queue,
    SANDBOX_DATABASE_URL: url,
    SANDBOX_HTTP_ADDR: '127.0.0.1:0',
    SANDBOX_SPARE_CONTAINERS: '0',
    ...overrides,
  };
  const program = join(root, 'bin/worker');
  const startWorker = () => {
    const cache = scope.folder();
    chmodSync(cache, 0o755);
    return start(scope, program, [], { env: { ...env, SANDBOX_VFS_ROOT: cache }, ready: /"msg":"ready"/ });
  };
  if (adopt) {
    await pool.query(adopt);
    await run(program, ['migrate'], { env });
  }
  return { queue, pool, env, startWorker, worker: await startWorker() };
}

/** Runs a command that is meant to succeed, and returns its output. */
export async function sh(client, companyId, command, fields = {}) {
  const reply = await client.run({ companyId, command, timeoutMs: 120_000, ...fields });
  assert.deepEqual([reply.status, reply.exitCode, reply.stderr], ['completed', 0, ''], JSON.stringify(reply));
  return reply.stdout;
}

/** Below the ephemeral range, so that no outgoing connection takes the port while its server is down. */
export async function freePort() {
  for (;;) {
    const port = 10_000 + Math.floor(Math.random() * 10_000);
    const server = createServer().listen(port, '127.0.0.1');
    try {
      await once(server, 'listening');
      await once(server.close(), 'close');
      return port;
    } catch (error) {
      if (error.code !== 'EADDRINUSE') throw error;
    }
  }
}

export async function redisServer(scope, ...args) {
  const port = await freePort();
  const place = ['--port', `${port}`, '--bind', '127.0.0.1', '--dir', scope.folder(), '--save', ''];
  const launch = () => start(scope, 'redis-server', [...args, ...place], { ready: /Ready to accept|\+monitor master/ });
  return { port, url: `redis://127.0.0.1:${port}`, launch, ...(await launch()) };
}
