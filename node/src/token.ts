// Checks the tokens that workers add to a command's calls to the Dashback API.
import { createHmac, timingSafeEqual } from 'node:crypto';
import { InvalidTokenError } from './errors.js';
import { isName } from './ids.js';
import { checkOptions } from './options.js';

const MIN_SECRET_BYTES = 32;
const MAX_TOKEN_LENGTH = 16_384;

export interface TokenVerifierOptions {
  /** The workers' SANDBOX_JWT_SECRET, and during a rotation the other one. Unset entries are left out. */
  secrets: readonly (string | undefined)[];
  /** As SANDBOX_JWT_ISSUER. The default is `dashback-sandbox`. */
  issuer?: string | undefined;
  /** As SANDBOX_JWT_AUDIENCE. The default is `dashback-api`. */
  audience?: string | undefined;
}

/** On whose behalf a command calls. */
export interface TokenClaims {
  companyId: string;
  /** Undefined when the request had none. */
  userId: string | undefined;
  /** The command's id in the history. */
  requestId: string | undefined;
  /** The same for all of one command's calls. */
  tokenId: string | undefined;
  expiresAt: Date;
}

/** Returns a function that gives a token's claims, or throws an InvalidTokenError. */
export function createTokenVerifier(options: TokenVerifierOptions): (token: string | undefined) => TokenClaims {
  checkOptions('createTokenVerifier', options, ['secrets', 'issuer', 'audience']);
  const { issuer = 'dashback-sandbox', audience = 'dashback-api' } = options;
  const secrets: string[] = Array.isArray(options.secrets) ? options.secrets.filter(Boolean) : [];
  if (secrets.length === 0 || secrets.some((secret) => Buffer.byteLength(secret) < MIN_SECRET_BYTES)) {
    throw new TypeError(`secrets must list one or more secrets, each of at least ${MIN_SECRET_BYTES} bytes`);
  }

  return (token) => {
    const parts = typeof token === 'string' && token.length <= MAX_TOKEN_LENGTH ? token.split('.') : [];
    if (parts.length !== 3) throw new InvalidTokenError('is missing or is not a JWT');
    const [header, payload, signature] = parts as [string, string, string];
    // The algorithm is never taken from the token, and nothing in it is read before it is known to be ours.
    if (!secrets.some((secret) => signs(secret, `${header}.${payload}`, signature))) {
      throw new InvalidTokenError('was not signed with any of the secrets');
    }
    if (decode(header).alg !== 'HS256') throw new InvalidTokenError('is not HS256');
    const claims = decode(payload);
    if (claims.iss !== issuer) throw new InvalidTokenError('has another issuer');
    if (![claims.aud].flat().includes(audience)) throw new InvalidTokenError('has another audience');
    if (typeof claims.exp !== 'number' || claims.exp * 1000 <= Date.now()) throw new InvalidTokenError('has expired');
    if (Number(claims.nbf) * 1000 > Date.now()) throw new InvalidTokenError('is not valid yet');
    if (!isName(claims.company_id)) throw new InvalidTokenError('names no company');
    return {
      companyId: claims.company_id,
      userId: optional(claims.sub),
      requestId: optional(claims.request_id),
      tokenId: optional(claims.jti),
      expiresAt: new Date(claims.exp * 1000),
    };
  };
}

function signs(secret: string, text: string, signature: string): boolean {
  // Compared as text, since Node's base64 decoder would take many spellings of one signature.
  const expected = Buffer.from(createHmac('sha256', secret).update(text).digest('base64url'));
  const given = Buffer.from(signature);
  return given.length === expected.length && timingSafeEqual(given, expected);
}

function decode(part: string): Record<string, unknown> {
  try {
    return { ...JSON.parse(Buffer.from(part, 'base64url').toString()) };
  } catch {
    throw new InvalidTokenError('is not a JWT');
  }
}

const optional = (value: unknown) => (typeof value === 'string' ? value : undefined);
