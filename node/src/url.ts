// Reads the Redis URLs that workers take, so that one SANDBOX_REDIS_URL serves both. No message repeats a part of
// the URL, since a badly escaped password can end up anywhere in it.
import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import type { RedisOptions } from 'ioredis';

export const CLUSTER_REFUSAL = 'Redis Cluster is not supported; use a single Redis server, or Sentinel';

const SCHEMES = ['redis', 'rediss', 'unix', 'redis+sentinel', 'rediss+sentinel'];
const PARTS = /^(?<scheme>[^:]*):\/\/(?:(?<login>[^/?#]*)@)?(?<hosts>[^/?#@]*)(?<path>[^?#]*)(?:\?(?<query>[^#]*))?$/;
const HOST = /^(?:\[(?<v6>[^\]]+)\]|(?<name>[^:\s]+))(?::(?<port>\d{1,5}))?$/;
const PARAMETERS = ['db', 'ca_file', 'cert_file', 'key_file', 'sentinel_username', 'sentinel_password'];

/** A Sentinel that is down must leave time to ask the next one. */
const SENTINEL_TIMEOUT_MS = 2000;

function refuse(reason: string): never {
  throw new TypeError(`redisUrl ${reason}`);
}

function malformed(): never {
  return refuse('must look like redis://user:password@host:port/db; percent-encode any of @ / ? # & % in a password');
}

export function parseRedisUrl(url: string): RedisOptions {
  const parts = PARTS.exec(String(url).trim())?.groups ?? malformed();
  const { login = '', hosts = '', path = '' } = parts;
  const scheme = parts.scheme?.toLowerCase() ?? '';
  if (scheme.includes('cluster')) throw new TypeError(CLUSTER_REFUSAL);
  if (!SCHEMES.includes(scheme)) refuse(`must start with one of ${SCHEMES.join('://, ')}://`);
  const query = new URLSearchParams(parts.query);
  if ([...query.keys()].some((name) => !PARAMETERS.includes(name))) {
    refuse(`takes only the parameters ${PARAMETERS.join(', ')}; give other settings as ioredis options, in redis`);
  }
  const [username = '', ...password] = login.split(':').map(decode);
  const account = { username, password: password.join(':') };
  const tls = certificates(scheme, query);
  const database = (given: string) => {
    const db = query.get('db') ?? given;
    return /^\d*$/.test(db) ? Number(db) : malformed();
  };

  if (scheme === 'unix') return hosts || !path ? malformed() : { ...account, path: decode(path), db: database('') };
  if (!scheme.endsWith('+sentinel')) {
    if (hosts.includes(',')) refuse(`lists several hosts, which needs redis+sentinel://. ${CLUSTER_REFUSAL}`);
    const server = hostAndPort(hosts, 6379);
    const named = isIP(server.host) ? {} : { servername: server.host };
    return { ...account, ...server, db: database(path.slice(1)), ...(tls && { tls: { ...named, ...tls } }) };
  }
  const [, master, ...db] = path.split('/');
  if (!master) refuse('names no master; write it as redis+sentinel://host1:26379,host2:26379/mymaster');
  return {
    ...account,
    name: decode(master),
    db: database(db.join('/')),
    sentinels: hosts.split(',').map((host) => hostAndPort(host, 26379)),
    sentinelUsername: query.get('sentinel_username') ?? '',
    sentinelPassword: query.get('sentinel_password') ?? '',
    connectTimeout: SENTINEL_TIMEOUT_MS,
    sentinelCommandTimeout: SENTINEL_TIMEOUT_MS,
    ...(tls && { tls, sentinelTLS: tls, enableTLSForSentinelMode: true }),
  };
}

function hostAndPort(text: string, defaultPort: number): { host: string; port: number } {
  const { v6, name, port = defaultPort } = HOST.exec(text)?.groups ?? malformed();
  return Number(port) > 65535 ? malformed() : { host: v6 ?? name ?? '', port: Number(port) };
}

function certificates(scheme: string, query: URLSearchParams): ConnectionOptions | undefined {
  const [ca, cert, key] = ['ca_file', 'cert_file', 'key_file'].map((name) => {
    const file = query.get(name);
    if (!file) return undefined;
    if (!scheme.startsWith('rediss')) refuse(`has ${name}, which needs TLS; start the URL with rediss`);
    return readFileSync(file);
  });
  return scheme.startsWith('rediss') ? { ca, cert, key: key ?? cert } : undefined;
}

function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return malformed();
  }
}
