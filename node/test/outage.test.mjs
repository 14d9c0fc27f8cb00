// A waiting call, while Redis or the worker is killed under it.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { deployment, redisServer, sh } from './support/processes.mjs';
import { Scope } from './support/services.mjs';

describe('a call rides out', { concurrency: true }, () => {
  test('a restart of Redis', async (t) => {
    const scope = Scope.of(t);
    const server = await redisServer(scope, '--appendonly', 'yes');
    const { queue, worker } = await deployment(scope, { SANDBOX_REDIS_URL: server.url });
    const client = scope.client({ redisUrl: server.url, queue });
    const first = client.stream({ companyId: 'acme', command: 'echo up; sleep 1; echo 1 >> log' });
    const second = sh(client, 'acme', 'echo 2 >> log');
    await first[Symbol.asyncIterator]().next();

    await server.stop('SIGKILL');
    const third = sh(client, 'acme', 'cat log');
    await server.launch();
    // The worker needs its Redis in order to stop promptly.
    scope.defer(() => worker.stop());
    assert.deepEqual([(await first.reply).status, await second, await third], ['completed', '', '1\n2\n']);
  });

  test('the loss of its worker, and its output starts over', async (t) => {
    const scope = Scope.of(t);
    const { queue, pool, worker, startWorker } = await deployment(scope, { SANDBOX_LEASE: '2s' });
    const client = scope.client({ queue });
    const command = 'echo x >> log; echo up; test -e go || sleep 120; cat log';
    const running = client.stream({ companyId: 'acme', command, timeoutMs: 120_000 });
    const attempts = new Map();
    for await (const { attempt, text } of running) {
      if (attempts.size === 0) {
        await worker.stop('SIGKILL');
        await pool.query("INSERT INTO modelvfs (company_id, path, content) VALUES ('acme', 'go', '')");
        await startWorker();
      }
      attempts.set(attempt, (attempts.get(attempt) ?? '') + text);
    }
    const reply = await running.reply;
    assert.ok(reply.attempts > 1);
    assert.deepEqual([attempts.get(1), attempts.get(reply.attempts), reply.stdout], ['up\n', 'up\nx\n', 'up\nx\n']);
  });
});
