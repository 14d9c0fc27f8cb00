// src/sandbox-auth.js
import { createTokenVerifier, InvalidTokenError } from '@dashback/sandbox';

const verify = createTokenVerifier({
  secrets: [process.env.SANDBOX_JWT_SECRET, process.env.SANDBOX_JWT_SECRET_PREVIOUS],
});

/** Express or Connect middleware. A route behind it must limit itself to req.sandbox.companyId. */
export function sandboxAuth(req, res, next) {
  try {
    req.sandbox = verify(/^Bearer (\S+)$/i.exec(req.headers.authorization ?? '')?.[1]);
  } catch (error) {
    if (!(error instanceof InvalidTokenError)) return next(error);
    res.writeHead(401, { 'Content-Type': 'application/json', 'WWW-Authenticate': 'Bearer' });
    return res.end(JSON.stringify({ error: error.message }));
  }
  return next();
}
