// What the model is told before it calls.
import type { Commit, Network, SandboxInfo } from '../protocol.js';

const NETWORKS: Record<Network, string> = {
  none: 'There is no network, so nothing can be downloaded or installed from a registry.',
  api: 'The only network access is the Dashback API at $DASHBACK_API_URL; calls to it are authenticated for you.',
  egress: 'Only hosts on an allow-list can be reached, through the HTTP proxy that is set in the environment.',
  bridge: "Only services at host.docker.internal can be reached; $DASHBACK_TOKEN is the Dashback API's bearer token.",
};

const KEPT: Record<Commit, string> = {
  always: 'Files there are saved after every call, even one that fails, and other tools see them.',
  on_success: 'Changes to its files are saved only when the command exits with 0, and other tools then see them.',
  never: 'Every call is a dry run: changes to files are listed and then discarded.',
};

export function describe(
  info: SandboxInfo | undefined,
  policy: { network: Network; commit: Commit; maxOutputBytes: number },
): string {
  const output = Math.min(policy.maxOutputBytes, info?.limits.maxOutputBytes || Infinity);
  return [
    'Runs a bash command in a Linux sandbox and returns its stdout, stderr and exit code, and the files it changed.',
    `Each call starts a new shell in the company's workspace, /home/agent/workspace. ${KEPT[policy.commit]}`,
    'Nothing else lasts between calls: not variables, the current folder, /tmp or background processes, so start a ' +
      'server and use it within one call. Calls made together run one at a time, in order.',
    info?.tools.length
      ? `Installed: ${info.tools.join(', ')}.`
      : 'Use `command -v NAME` to see whether a program is installed.',
    `There is no root access, terminal or interactive input. ${NETWORKS[policy.network]}`,
    info && limits(info.limits),
    `Beyond ${output} bytes, a stream keeps only its start and end; write long output to a file and search it.`,
  ]
    .filter(Boolean)
    .join('\n');
}

function limits(l: SandboxInfo['limits']): string {
  return (
    `Limits: ${size(l.memoryBytes)} of memory, ${l.cpus} CPU, ${l.pids} processes and threads, ${size(l.tmpBytes)} ` +
    `in /tmp; the workspace holds ${size(l.workspaceBytes)} in ${l.workspaceEntries} entries, ${size(l.fileBytes)} a file.`
  );
}

function size(bytes: number): string {
  const units = ['bytes', 'KiB', 'MiB', 'GiB'];
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), units.length - 1);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`;
}
