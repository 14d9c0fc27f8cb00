// The verifier and the example middleware, against tokens that a real worker made.
import assert from 'node:assert/strict';
import { createHmac, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { copyFileSync, mkdirSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { after, before, test } from 'node:test';
import { createTokenVerifier, InvalidTokenError } from '@dashback/sandbox';
import { deployment, sh } from './support/processes.mjs';
import { root, Scope } from './support/services.mjs';

const scope = new Scope(after);
const [secret, newer] = [`é${randomBytes(16).toString('hex')}`, randomBytes(16).toString('hex')];
const verify = createTokenVerifier({ secrets: [secret] });
const refused = (message) => (error) => error instanceof InvalidTokenError && message.test(error.message);
let api;
let token;
let answer;

before(async () => {
  // The host is in the middle of a rotation, and the worker still signs with the old secret.
  Object.assign(process.env, { SANDBOX_JWT_SECRET: newer, SANDBOX_JWT_SECRET_PREVIOUS: secret });
  const host = scope.folder();
  mkdirSync(join(host, 'node_modules/@dashback'), { recursive: true });
  symlinkSync(join(root, 'node'), join(host, 'node_modules/@dashback/sandbox'));
  copyFileSync(join(root, 'node/examples/dashback/sandbox-auth.js'), join(host, 'auth.mjs'));
  const { sandboxAuth } = await import(join(host, 'auth.mjs'));
  const server = createServer((req, res) =>
    sandboxAuth(req, res, () => {
      token = req.headers.authorization.slice('Bearer '.length);
      res.end(JSON.stringify(req.sandbox));
    }),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  scope.defer(() => server.close().closeAllConnections());
  api = `http://127.0.0.1:${server.address().port}/api`;

  const { queue } = await deployment(scope, { SANDBOX_API_URL: api, SANDBOX_JWT_SECRET: secret });
  const request = { id: 'call-1', userId: 'ann', network: 'api' };
  answer = JSON.parse(await sh(scope.client({ queue }), 'acme', 'curl -sS "$DASHBACK_API_URL/me"', request));
});

test("a command's call reaches the API with its company, user and id", () => {
  assert.deepEqual([answer.companyId, answer.userId, answer.requestId], ['acme', 'ann', 'call-1']);
  assert.equal(verify(token).tokenId, answer.tokenId);
  assert.ok(answer.tokenId);
});

test('the middleware turns away a call without a good token', async () => {
  for (const headers of [{}, { authorization: 'Bearer a.b.c' }, { authorization: `Basic ${token}` }]) {
    const response = await fetch(`${api}/me`, { headers });
    assert.equal(response.status, 401);
    assert.match((await response.json()).error, /sandbox token/);
  }
});

test('a token is refused once its secret is retired, by another service, and from its expiry', (t) => {
  assert.throws(() => createTokenVerifier({ secrets: [newer] })(token), refused(/not signed/));
  assert.throws(() => createTokenVerifier({ secrets: [secret], issuer: 'x' })(token), refused(/issuer/));
  assert.throws(() => createTokenVerifier({ secrets: [secret], audience: 'x' })(token), refused(/audience/));
  const { expiresAt } = verify(token);
  t.mock.method(Date, 'now', () => expiresAt.getTime());
  assert.throws(() => verify(token), refused(/expired/));
});

test('a token that is changed in any place is refused', () => {
  for (let i = 0; i < token.length; i++) {
    const changed = token.slice(0, i) + (token[i] === 'A' ? 'B' : 'A') + token.slice(i + 1);
    assert.throws(() => verify(changed), InvalidTokenError);
  }
  for (const bad of [`${token}=`, `${token}.`, token.replace(/[^.]*$/, ''), '', undefined, 7]) {
    assert.throws(() => verify(bad), InvalidTokenError);
  }
});

test('a well-signed token still needs its algorithm, an expiry and a company', () => {
  const claims = JSON.parse(Buffer.from(token.split('.')[1], 'base64url'));
  const sign = (changes, alg = 'HS256') => {
    const text = [{ alg }, { ...claims, ...changes }]
      .map((p) => Buffer.from(JSON.stringify(p)).toString('base64url'))
      .join('.');
    return `${text}.${createHmac('sha256', secret).update(text).digest('base64url')}`;
  };
  assert.equal(verify(sign({ sub: undefined, aud: ['other', claims.aud] })).userId, undefined);
  assert.throws(() => verify(sign({}, 'none')), refused(/HS256/));
  assert.throws(() => verify(sign({ exp: undefined })), refused(/expired/));
  assert.throws(() => verify(sign({ nbf: claims.exp })), refused(/not valid yet/));
  assert.throws(() => verify(sign({ company_id: '../x' })), refused(/company/));
});

test('a verifier is not made without a strong secret', () => {
  for (const secrets of [[], [undefined, ''], ['short'], [secret, 'short'], secret]) {
    assert.throws(() => createTokenVerifier({ secrets }), /at least 32 bytes/);
  }
});
