/** What another holder did. `unknown` stands for history that cannot tell. */
export interface Change {
  holder: string;
  at: string;
  detail: string;
  resources: string[];
  token?: number;
  work?: { branch?: string; tree?: string; files?: { path: string }[]; [field: string]: unknown };
  unknown?: boolean;
}

/** A refusal as the service or the command gives it. */
export interface Problem {
  code: string;
  detail: string;
  message?: string;
  reason?: string;
  resource?: string;
  current_token?: number;
  current_holder?: string;
  changes?: Change[];
  [field: string]: unknown;
}

/** A refusal or a failure. Its message is written for a model. */
export class LeasefenceError extends Error {
  readonly code: string;
  readonly problem: Problem;

  constructor(problem: Problem, options?: ErrorOptions) {
    super(problem.message ?? `${problem.code}: ${problem.detail}`, options);
    this.name = new.target.name;
    this.code = problem.code;
    this.problem = problem;
  }
}

/** The lease was lost, or the resource changed. Never retry: read the state. */
export class Fenced extends LeasefenceError {
  /** What others did, if the reason is `changed`. */
  get changes(): Change[] {
    return this.problem.changes ?? [];
  }
}
/** Another holder has the resource. */
export class Held extends LeasefenceError {}
/** The checked lease is past its deadline. Nobody else came, so its holder can renew it. */
export class Lapsed extends LeasefenceError {}
/** The service is down or overloaded, which says nothing about who holds what. */
export class Unavailable extends LeasefenceError {}
/** The input or a setting is wrong. */
export class Invalid extends LeasefenceError {}
/** The leasefence command is missing, or does not start. */
export class NotInstalled extends LeasefenceError {}

const byCode = new Map<string, typeof LeasefenceError>([
  ["FENCED", Fenced],
  ["HELD", Held],
  ["LAPSED", Lapsed],
  ["UNAVAILABLE", Unavailable],
  ["OVERLOADED", Unavailable],
  ["INVALID", Invalid],
]);

/** Returns the JSON object in text, or an empty one if the text is something else. */
export function parseObject(text: string): Record<string, unknown> {
  try {
    return { ...(JSON.parse(text) as object) };
  } catch {
    return {};
  }
}

/** Returns the error for a problem in JSON, if that is what the text is. */
export function parseProblem(text: string): LeasefenceError | undefined {
  const problem = parseObject(text);
  if (typeof problem.code !== "string" || !("retryable" in problem)) return undefined;
  return new (byCode.get(problem.code) ?? LeasefenceError)(problem as Problem);
}
