// Compiled, and never run: the shipped types take good calls and refuse bad ones.
import { bashToolFactory, type Reply, SandboxClient } from '@dashback/sandbox';
import { Redis } from 'ioredis';

export async function use(): Promise<Buffer | undefined> {
  const client = new SandboxClient({ redis: new Redis() });
  const reply: Reply = await client.run({ companyId: 'acme', command: 'ls', env: process.env, cwd: null });
  // @ts-expect-error: there is no such network.
  await client.run({ companyId: 'acme', command: 'ls', network: 'host' });
  const createTool = await bashToolFactory({ client, companyIdOf: async () => 7, defineTool: (tool) => [tool] });
  await createTool('ann')[0]?.invoke({ command: 'ls' }, { toolCallId: 'a' });
  return reply.files['a.txt'];
}
