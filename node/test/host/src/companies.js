import { pool } from './db.js';

export async function companyIdOf(googleAuthId) {
  const { rows } = await pool.query('SELECT company_id FROM users WHERE google_auth_id = $1', [googleAuthId]);
  return rows[0]?.company_id;
}
