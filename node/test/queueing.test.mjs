// What the client does by itself, on a real Redis with no worker.
import assert from 'node:assert/strict';
import { after, describe, test } from 'node:test';
import {
  BacklogFullError,
  ClientClosedError,
  IdReusedError,
  InvalidRequestError,
  NoWorkerError,
  OutcomeUnknownError,
  SandboxClient,
} from '@dashback/sandbox';
import { askInfo } from '../dist/client.js';
import { Scope, settings, until } from './support/services.mjs';

const scope = new Scope(after);
const redis = scope.redis();
const command = { companyId: 'acme', command: 'true' };

function setUp(options) {
  const queue = scope.queue();
  const key = (name) => `sandbox:{${queue}}:v1:${name}`;
  return { queue, key, client: scope.client({ queue, ...options }), line: () => redis.zrange(key('line:acme'), 0, -1) };
}

describe('with no worker', { concurrency: true }, () => {
  test('run says so, and takes its request back', async () => {
    const { client, line, queue } = setUp({ noWorkerTimeoutMs: 1 });
    await assert.rejects(client.run(command), (e) => e instanceof NoWorkerError && e.message.includes(queue));
    assert.deepEqual(await line(), []);
    assert.deepEqual(await redis.keys(`*{${queue}}*`), []);
  });

  test('wait says so, and leaves the request queued', async () => {
    const { client, line } = setUp({ noWorkerTimeoutMs: 1 });
    const ticket = await client.enqueue(command);
    await assert.rejects(client.wait(ticket), NoWorkerError);
    assert.deepEqual(await line(), [ticket.id]);
  });

  test('a call gives up on a worker that is alive but never answers', async () => {
    const { client, key } = setUp({ outageTimeoutMs: 100 });
    await redis.zadd(key('workers'), Date.now() + 600_000, 'stuck');
    const call = client.run({ ...command, id: 'late', timeoutMs: 1000 }, { queueTimeoutMs: 1 });
    await assert.rejects(call, (e) => e instanceof OutcomeUnknownError && /still waiting/.test(e.message));
  });

  test('a request that Redis has lost is an unknown outcome, and is not sent again', async () => {
    const { client, key, line } = setUp();
    const call = client.run({ ...command, id: 'lost' });
    await until(() => redis.del(key('request:acme:lost')));
    await assert.rejects(call, (e) => e instanceof OutcomeUnknownError && e.ticket.id === 'lost');
    assert.equal(await redis.exists(key('request:acme:lost')), 0);
    assert.deepEqual(await line(), ['lost']);
  });

  test('a full backlog refuses that company alone', async () => {
    const { client, key } = setUp();
    await redis.hset(key('limits'), 'backlog_requests', 1);
    await client.enqueue(command);
    await assert.rejects(client.run(command), (e) => e instanceof BacklogFullError && /1 requests/.test(e.message));
    await client.enqueue({ ...command, companyId: 'other' });
  });

  test('an id takes the same work again, and no other', async () => {
    const { client, line } = setUp();
    const ticket = await client.enqueue({ ...command, id: 'a' });
    assert.deepEqual(await client.enqueue({ ...command, id: 'a', meta: { try: '2' }, env: {}, cwd: null }), ticket);
    await assert.rejects(client.run({ ...command, id: 'a', command: 'false' }), IdReusedError);
    assert.deepEqual(await line(), ['a']);
  });

  test('a call that is aborted before it leaves sends nothing', async () => {
    const { client, line } = setUp();
    const reply = await client.run(command, { signal: AbortSignal.abort() });
    assert.deepEqual([reply.status, reply.committed, reply.exitCode], ['cancelled', false, null]);
    assert.deepEqual(await line(), []);
  });

  test('close tells the calls that were sent from those that were not', async () => {
    const { client, line } = setUp();
    const sent = assert.rejects(client.run(command), OutcomeUnknownError);
    await until(async () => (await line()).length === 1);
    await client.close();
    await sent;
    await assert.rejects(client.run(command), ClientClosedError);
    await assert.rejects(client.enqueue(command), ClientClosedError);
    assert.equal((await line()).length, 1);
  });

  test("the host's own client lends its settings, and is left as it was", async () => {
    const host = scope.redis(settings.SANDBOX_REDIS_URL, { keyPrefix: 'host:' });
    const { client, key, line } = setUp({ redis: host });
    await redis.set(key('info'), '{"image":"mine","tools":null,"limits":{"max_timeout_ms":9}}');
    assert.deepEqual(await client[askInfo](), { image: 'mine', tools: [], networks: [], limits: { maxTimeoutMs: 9 } });
    const { id } = await client.enqueue(command);
    await client.close();
    assert.deepEqual(await line(), [id]);
    assert.equal(await host.ping(), 'PONG');
  });
});

test('a malformed request is rejected by the name of its field, and not sent', async () => {
  const { client, queue } = setUp();
  const cases = [
    [{ companyId: '../x' }, /company_id/],
    [{ companyId: 7 }, /companyId.*string/],
    [{ companyId: undefined }, /companyId.*required/],
    [{ id: 'a:b' }, /^id /],
    [{ id: '' }, /^id /],
    [{ command: ' \n' }, /^command/],
    [{ timeoutMs: '5000' }, /timeoutMs/],
    [{ timeoutMs: Number.NaN }, /timeoutMs/],
    [{ env: new Map([['A', '1']]) }, /^env/],
    [{ env: { PORT: 80 } }, /env "PORT"/],
    [{ files: { 'a.txt': 5 } }, /files "a.txt"/],
    [{ collect: 'a.txt' }, /^collect/],
    [{ stdin: Buffer.from('x') }, /^stdin/],
    [{ expiresAt: new Date('never') }, /expiresAt/],
    [{ expiresAt: '2030-01-01' }, /expiresAt/],
    [{ timeout_ms: 5 }, /"timeout_ms".*timeoutMs/, 'unknown_field'],
    [{ toString: 'x' }, /"toString"/, 'unknown_field'],
    [{ files: { big: Buffer.allocUnsafe(129 * 2 ** 20) } }, /files "big" is too large/, 'too_large'],
  ];
  for (const [fields, message, code = 'invalid_request'] of cases) {
    const reply = await client.run({ ...command, ...fields });
    assert.deepEqual([reply.status, reply.error.code, reply.exitCode], ['rejected', code, null]);
    assert.match(reply.error.message, message);
    await assert.rejects(client.enqueue({ ...command, ...fields }), InvalidRequestError);
  }
  const restore = await client.restore({ companyId: 'acme', commandId: 'a', paths: [] });
  assert.match(restore.error.message, /^paths is empty/);
  await assert.rejects(client.wait('an-id'), /ids are per company/);
  await assert.rejects(client.run(command, { abortSignal: AbortSignal.abort() }), /no option "abortSignal"/);
  assert.deepEqual(await redis.keys(`*{${queue}}*`), []);
});

test('a bad option is refused by name, and no message shows a password', () => {
  const cases = [
    [{}, /needs redisUrl/],
    [{ url: 'redis://localhost' }, /no option "url"/],
    [{ redisUrl: 'redis://localhost', queue: 'a{b}' }, /^queue/],
    [{ redisUrl: 'redis://localhost', connectTimeoutMs: Infinity }, /^connectTimeoutMs/],
    [{ redisUrl: '' }, /must look like/],
    [{ redisUrl: 'http://:hunter2@localhost' }, /must start with/],
    [{ redisUrl: 'redis://:hunter2/x@localhost' }, /percent-encode/],
    [{ redisUrl: 'redis://:hunter2%@localhost' }, /percent-encode/],
    [{ redisUrl: 'redis://localhost/hunter2' }, /must look like/],
    [{ redisUrl: 'redis://localhost?hunter2=1' }, /only the parameters/],
    [{ redisUrl: 'redis://localhost?ca_file=ca.pem' }, /needs TLS/],
    [{ redisUrl: 'redis://localhost:1,localhost:2' }, /Redis Cluster is not supported/],
    [{ redisUrl: 'redis+sentinel://localhost' }, /names no master/],
  ];
  for (const [options, message] of cases) {
    const isClear = (e) => e instanceof TypeError && message.test(e.message) && !e.message.includes('hunter2');
    assert.throws(() => new SandboxClient(options), isClear, JSON.stringify(options));
  }
});
