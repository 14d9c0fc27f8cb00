// src/tools/bash.js
import { bashToolFactory, SandboxClient } from '@dashback/sandbox';
import { defineTool, ToolError } from 'libllmorbiter';
import { companyIdOf } from '../companies.js';

export const sandbox = new SandboxClient({ redisUrl: process.env.SANDBOX_REDIS_URL, queue: process.env.SANDBOX_QUEUE });

/** createBashTool(googleAuthId) makes that user's bash_execute tool. */
export const createBashTool = await bashToolFactory({ client: sandbox, companyIdOf, defineTool, ToolError });
