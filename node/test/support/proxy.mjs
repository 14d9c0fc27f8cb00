import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { settings } from './services.mjs';

/** Stands between a client and the shared Redis, so that a test can break the link and leave the server be. */
export async function redisProxy(scope) {
  const target = new URL(settings.SANDBOX_REDIS_URL);
  const sockets = new Set();
  const proxy = {
    accepted: 0,
    down: false,
    /** Sees what the client sends. It may return 'mute', after which that connection's answers are lost. */
    inspect: () => {},
    cut() {
      for (const socket of sockets) socket.destroy();
    },
  };
  const server = createServer({ noDelay: true }, (client) => {
    if (proxy.down) {
      client.destroy();
      return;
    }
    proxy.accepted++;
    const redis = connect({ host: target.hostname, port: target.port, noDelay: true });
    client.on('data', (data) => proxy.inspect(data.toString()) === 'mute' && redis.unpipe(client).resume());
    for (const [from, to] of [
      [client, redis],
      [redis, client],
    ]) {
      sockets.add(from);
      from.on('error', () => {}).on('close', () => sockets.delete(from) && to.destroy());
      from.pipe(to);
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  scope.defer(() => {
    proxy.cut();
    server.close();
  });
  proxy.url = Object.assign(new URL(target), { port: server.address().port }).href;
  return proxy;
}
