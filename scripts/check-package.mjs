// For check-dist.sh: loads the installed package both ways, runs COMPANY COMMAND, and prints the output.
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { SandboxClient } from '@dashback/sandbox';

assert.equal(createRequire(import.meta.url)('@dashback/sandbox').SandboxClient, SandboxClient);

const [companyId, command] = process.argv.slice(2);
const client = new SandboxClient({ redisUrl: process.env.SANDBOX_REDIS_URL, queue: process.env.SANDBOX_QUEUE });
const reply = await client.run({ companyId, command });
await client.close();
process.stdout.write(reply.stdout);
