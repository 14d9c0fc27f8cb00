import { InvalidRequestError, quote } from './errors.js';
import { isName, NAME_RULE } from './ids.js';

/** The host's function from a user, such as Dashback's googleAuthId, to that user's company. */
export type CompanyLookup = (userId: string) => CompanyId | PromiseLike<CompanyId>;

type CompanyId = string | number | bigint;

/** Takes an integer id too, but never turns a failed lookup into the company "undefined" that all would share. */
export async function lookUpCompany(companyIdOf: CompanyLookup, userId: string): Promise<string> {
  const found = await companyIdOf(userId);
  const id = Number.isSafeInteger(found) || typeof found === 'bigint' ? String(found) : found;
  if (!isName(id)) throw new InvalidRequestError(`the company id ${quote(id)} ${NAME_RULE}`);
  return id;
}
