// A tool loop that carries Leasefence leases over REST, with Node's own modules alone.
//
// Each line on stdin is a model's tool call, such as {"tool": "acquire", "resource": "db/migrations"},
// and each line on stdout is a result or a question. Put your model and your user in place of main().

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

type Problem = { code: string; detail?: string; message?: string };
type Grant = { lease_id: string; token: number; ttl_ms: number; purpose: string };
type ToolCall =
  | { tool: "acquire"; resource: string; purpose?: string; ttl_ms?: number }
  | { tool: "release"; resource: string; note?: string }
  | { tool: "read_state"; resource: string }
  | { tool: "shell"; argv: [string, ...string[]] }
  | { tool: "push_branch"; branch: string }
  | { tool: "apply_migration" | "lease_status" };

/** HELD, INVALID, UNAVAILABLE or another failure. Its message is for the model. */
export class Refused extends Error {
  readonly code: string;
  constructor(problem: Problem) {
    super(problem.message ?? `${problem.code}: ${problem.detail}`);
    this.code = problem.code;
  }
}

/** Someone else changed the world. Never retry: the model must read the state. */
export class Fenced extends Refused {}

function refusal(body: string, otherwise: string): Refused {
  try {
    const problem: Problem = JSON.parse(body.trim().split("\n").at(-1) ?? "");
    if (problem.code) return problem.code === "FENCED" ? new Fenced(problem) : new Refused(problem);
  } catch {
    // It came from something in between, and says nothing about leases.
  }
  return new Refused({ code: otherwise, detail: body.slice(0, 500) });
}

export class Harness {
  readonly grants = new Map<string, Grant>();
  readonly #unread = new Map<string, Fenced>();
  readonly #url = (process.env.LEASEFENCE_URL || "http://127.0.0.1:7433").replace(/\/+$/, "");
  readonly #namespace = process.env.LEASEFENCE_NAMESPACE || "default";
  readonly #holder: string;
  readonly #ask: (question: string) => Promise<boolean>;

  constructor(holder: string, ask: (question: string) => Promise<boolean>) {
    this.#holder = holder;
    this.#ask = ask;
  }

  /** Posts about one lease, and remembers its loss until the model reads the state. */
  async #post<Reply>(resource: string, route: string, body: object): Promise<Reply> {
    const key = process.env.LEASEFENCE_API_KEY;
    let failure: Refused;
    try {
      const response = await fetch(
        `${this.#url}/v1/${route}?namespace=${encodeURIComponent(this.#namespace)}`,
        {
          method: "POST",
          headers: key ? { Authorization: `Bearer ${key}` } : {},
          body: JSON.stringify(body),
          redirect: "error",
          signal: AbortSignal.timeout(30_000),
        },
      );
      if (response.ok) return (await response.json()) as Reply;
      failure = refusal(await response.text(), "UNAVAILABLE");
    } catch (error) {
      failure = new Refused({ code: "UNAVAILABLE", detail: String(error) });
    }
    if (failure instanceof Fenced) {
      this.grants.delete(resource);
      this.#unread.set(resource, failure);
    }
    throw failure;
  }

  /** Starts a process group that acts as the same holder, in the same namespace, as the requests. */
  #start(program: string, args: string[], stdin = "") {
    const env = { ...process.env, LEASEFENCE_HOLDER: this.#holder, LEASEFENCE_NAMESPACE: this.#namespace };
    const child = spawn(program, args, { env, detached: true });
    const output = { stdout: "", stderr: "" };
    for (const stream of ["stdout", "stderr"] as const) {
      child[stream].setEncoding("utf8").on("data", (text) => {
        output[stream] += text;
      });
    }
    child.stdin.on("error", () => {}).end(stdin);
    return { child, done: once(child, "close").then(() => ({ exit_code: child.exitCode, ...output })) };
  }

  /** Runs a leasefence command. A guarded write heartbeats by itself. */
  async command(name: string, args: string[] = [], stdin = ""): Promise<object> {
    const result = await this.#start("leasefence", [...name.split(" "), "--json", "--", ...args], stdin).done;
    if (result.exit_code !== 0) throw refusal(result.stderr, "FAILED");
    return JSON.parse(result.stdout);
  }

  /** Called from work alone, never from a timer, so that a stalled model's leases lapse. */
  async heartbeat(): Promise<void> {
    for (const [resource, { lease_id }] of this.grants) await this.#post(resource, "renew", { lease_id });
  }

  /** Acquires and seals. The result's `text` is the fresh state, which the model must see. */
  async acquire(resource: string, options: object): Promise<object> {
    const request = { resource, holder: this.#holder, ...options };
    const grant = this.grants.get(resource) ?? (await this.#post<Grant>(resource, "acquire", request));
    this.grants.set(resource, grant);
    return this.command("seal", [], JSON.stringify(grant)).catch(async (failure) => {
      await this.release(resource).catch(() => {});
      throw failure;
    });
  }

  async release(resource: string, note = ""): Promise<object> {
    const grant = this.grants.get(resource);
    this.grants.delete(resource);
    return grant ? this.#post<object>(resource, "release", { lease_id: grant.lease_id, note }) : {};
  }

  /** Holds nothing while a person decides. Fenced means that someone came between. */
  async approve(question: string): Promise<void> {
    const parked = [...this.grants];
    for (const [resource] of parked) await this.release(resource, "parked for an approval");
    const approved = await this.#ask(question);
    const failures: unknown[] = [];
    for (const [resource, { ttl_ms, purpose, token }] of parked) {
      await this.acquire(resource, { ttl_ms, purpose, if_last_token: token }).catch((f) => failures.push(f));
    }
    if (failures.length > 0) throw failures.find((f) => f instanceof Fenced) ?? failures[0];
    if (!approved) throw new Refused({ code: "DENIED", detail: "the user said no" });
  }

  /** Heartbeats while the process lives, and ends it if a lease is or may be lost. */
  async shell([program, ...args]: [string, ...string[]]): Promise<object> {
    const ttl = Math.min(60_000, ...[...this.grants.values()].map((grant) => grant.ttl_ms));
    const { child, done } = this.#start(program, args);
    const end = () => {
      try {
        if (child.pid) process.kill(-child.pid, "SIGKILL");
      } catch {
        // The group has ended already.
      }
    };
    for (let confirmed = performance.now(); ; ) {
      const result = await Promise.race([done, sleep(ttl / 3, null, { ref: false })]);
      if (result) return result;
      // A child that outlives it must not keep the leases.
      if (child.exitCode !== null || child.signalCode !== null) end();
      try {
        const sent = performance.now();
        await this.heartbeat();
        confirmed = sent;
      } catch (failure) {
        if (failure instanceof Fenced || performance.now() - confirmed >= ttl) {
          end();
          throw failure;
        }
      }
    }
  }

  /** Runs one tool call of the model's, with a heartbeat on each side. */
  async call(call: ToolCall): Promise<object> {
    if (call.tool === "lease_status") return this.command("status");
    if (call.tool === "read_state") {
      await this.heartbeat().catch(() => {});
      const state = await this.command("state", [call.resource]);
      this.#unread.delete(call.resource);
      return state;
    }
    await this.heartbeat();
    for (const [resource, { message }] of this.#unread) {
      throw new Fenced({ code: "FENCED", message: `${message} Still unread: ${JSON.stringify(resource)}.` });
    }
    const result = await this.#dispatch(call);
    await this.heartbeat().catch((failure) => {
      // The work is done, so an outage is for the next call to report.
      if (failure instanceof Fenced) throw failure;
    });
    return result;
  }

  async #dispatch(call: ToolCall): Promise<object> {
    switch (call.tool) {
      case "acquire":
        return this.acquire(call.resource, { purpose: call.purpose, ttl_ms: call.ttl_ms });
      case "release":
        return this.release(call.resource, call.note);
      case "shell":
        return this.shell(call.argv);
      case "apply_migration":
        return this.command("migrate apply");
      case "push_branch":
        if (!call.branch) break;
        await this.approve(`Push ${call.branch}?`);
        return this.command("push", [call.branch]);
    }
    throw new Refused({ code: "INVALID", detail: "no such tool, or an argument is missing" });
  }
}

async function main(): Promise<void> {
  const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
  const say = (reply: object) => console.log(JSON.stringify(reply));
  const harness = new Harness(process.env.LEASEFENCE_HOLDER || `node-${process.pid}`, async (question) => {
    say({ question });
    return (await lines.next()).value?.trim() === "yes";
  });
  for await (const line of lines) {
    try {
      say({ result: await harness.call(JSON.parse(line)) });
    } catch (failure) {
      const { code, message } =
        failure instanceof Refused ? failure : { code: "INVALID", message: `${failure}` };
      say({ error: code, fenced: failure instanceof Fenced, text: message });
    }
  }
  for (const resource of harness.grants.keys()) await harness.release(resource).catch(() => {});
}

await main();
