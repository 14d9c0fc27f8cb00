// src/tools/vfs.js
import { createVfsSync } from '@dashback/sandbox';
import { companyIdOf } from '../companies.js';
import { pool } from '../db.js';

/** Each takes a googleAuthId. */
export const { resolveVfsRoot, prepareVfs, syncVfsToDb } = createVfsSync({ pool, root: 'data/vfs', companyIdOf });
