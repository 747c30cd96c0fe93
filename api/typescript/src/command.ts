import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { machine, type } from "node:os";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";

import { type LeasefenceError, NotInstalled, parseProblem } from "./errors.js";

export interface CallOptions {
  /** The command's standard input. */
  input?: string | Uint8Array;
  /** Ends the command. */
  signal?: AbortSignal;
}

export interface Finished {
  /** The exit code, or null after a signal. */
  code: number | null;
  stdout: string;
  stderr: string;
}

export function defaultBinary(): string {
  const own = fileURLToPath(new URL(`../bin/${type()}-${machine()}/leasefence`, import.meta.url));
  return existsSync(own) ? own : "leasefence";
}

/** The leasefence command, in one folder and environment. */
export class Command {
  constructor(
    readonly binary: string,
    readonly cwd: string,
    readonly env: Record<string, string | undefined>,
  ) {}

  async call(args: string[], { input, signal }: CallOptions): Promise<Finished> {
    signal?.throwIfAborted();
    const child = spawn(this.binary, ["--json", ...args], { cwd: this.cwd, env: this.env });
    try {
      await once(child, "spawn");
    } catch (cause) {
      const remedy = "Install the binary from this release's archive, and put it on PATH";
      const detail = `${this.binary} does not start in ${this.cwd} (${String(cause)}). ${remedy}`;
      throw new NotInstalled({ code: "FAILED", detail });
    }
    const end = (): boolean => child.kill();
    signal?.addEventListener("abort", end);
    if (signal?.aborted) end();
    // A command that refuses at once does not read its input.
    child.stdin.on("error", () => undefined).end(input);
    const [stdout, stderr] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
    signal?.removeEventListener("abort", end);
    signal?.throwIfAborted();
    return { code: child.exitCode, stdout, stderr };
  }
}

/** A problem is the last thing printed, perhaps right behind a job's unfinished line. */
export function printedProblem({ stderr }: Finished): LeasefenceError | undefined {
  return parseProblem(stderr.slice(Math.max(0, stderr.lastIndexOf('{"status":'))));
}
