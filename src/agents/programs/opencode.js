// Written by `taskledger connect`, and removed by `taskledger disconnect`. It passes OpenCode's events to `taskledger hook`.
import { spawnSync } from "node:child_process";

const COMMAND = "taskledger";

/** @typedef {{ type: string, sessionID: string, cost: number, tokens: { total?: number } }} Part */
/** @typedef {{ type: string, properties: { sessionID: string, part?: Part, info?: { id: string, parentID?: string } } }} ProgramEvent */

/** @param {{ directory: string }} project */
export const Taskledger = async ({ directory }) => {
  /** A subagent works for the session that started it. @type {Map<string, string>} */
  const parents = new Map();
  /** @type {Map<string, string>} */
  const briefings = new Map();
  /** @type {Map<string, { tokens: number, cost: number }>} */
  const spent = new Map();

  /** @type {(session: string) => string} */
  const rootOf = (session) => parents.get(session) ?? session;

  /** @type {(occasion: string, session: string, more: object) => import("node:child_process").SpawnSyncReturns<string>} */
  const hook = (occasion, session, more) =>
    spawnSync(COMMAND, ["hook", occasion, "--for", "opencode"], {
      cwd: directory,
      input: JSON.stringify({ session_id: rootOf(session), cwd: directory, ...more }),
      encoding: "utf8",
      timeout: 10000,
    });

  return {
    /** @type {(input: { sessionID?: string }, output: { system: string[] }) => Promise<void>} */
    "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
      if (!sessionID || parents.has(sessionID)) return;
      const briefing = briefings.get(sessionID) ?? hook("start", sessionID, {}).stdout ?? "";
      briefings.set(sessionID, briefing);
      if (briefing) system.push(briefing);
    },

    /** @type {(input: { tool: string, sessionID: string }, output: { args: object }) => Promise<void>} */
    "tool.execute.before": async ({ tool, sessionID }, { args }) => {
      const checked = hook("tool", sessionID, { tool_name: tool, tool_input: args });
      if (checked.status !== 0) throw new Error(checked.stderr || `The taskledger hook did not run: ${checked.error}`);
      if (checked.stdout) Object.assign(args, JSON.parse(checked.stdout));
    },

    /** @type {(input: { event: ProgramEvent }) => Promise<void>} */
    event: async ({ event: { type, properties } }) => {
      const { sessionID, part, info } = properties;
      if (type === "session.created" && info?.parentID) parents.set(info.id, rootOf(info.parentID));
      if (type === "message.part.updated" && part?.type === "step-finish") {
        const { tokens, cost } = spent.get(rootOf(part.sessionID)) ?? { tokens: 0, cost: 0 };
        spent.set(rootOf(part.sessionID), { tokens: tokens + (part.tokens.total ?? 0), cost: cost + part.cost });
      }
      if (type === "session.idle" && !parents.has(sessionID)) {
        hook("stop", sessionID, { usage: spent.get(sessionID), stop_hook_active: true });
      }
    },
  };
};
