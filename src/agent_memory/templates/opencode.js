// agent-memory's plugin for OpenCode. It runs the hooks in ../agent-memory.json, and never fails a prompt or a tool.
import { execFile } from "node:child_process"
import { readFile } from "node:fs/promises"

const SETTINGS = new URL("../agent-memory.json", import.meta.url)

export const AgentMemory = async ({ client, directory }) => {
  const sessions = new Map()
  const created = new Set()
  const stopping = new Set()

  const answerOf = (hook, input) =>
    new Promise((resolve) => {
      const options = { cwd: directory, timeout: (hook.timeout ?? 20) * 1000, windowsHide: true }
      const child = execFile(hook.command, hook.args, options, (_, output) => resolve(output))
      child.stdin.on("error", () => {}).end(JSON.stringify(input))
    })

  async function run(event, input = {}) {
    try {
      const groups = JSON.parse((await readFile(SETTINGS, "utf8")).trim()).hooks[event]
      const group = groups.find(({ matcher }) => !matcher || new RegExp(`^(?:${matcher})$`).test(input.tool_name))
      const answer = JSON.parse(await answerOf(group.hooks[0], { cwd: directory, ...input }))
      if (answer.systemMessage) {
        client.tui.showToast({ body: { message: answer.systemMessage, variant: "info" } }).catch(() => {})
      }
      return answer
    } catch {
      return {}
    }
  }

  // A sub-agent has a session of its own, and counts as part of the one that the user started.
  async function sessionOf(id) {
    if (!sessions.has(id)) {
      const parent = (await client.session.get({ path: { id } }).catch(() => ({}))).data?.parentID
      const names = parent ? { ...(await sessionOf(parent)).names, agent_id: id } : { session_id: id }
      if (!sessions.has(id)) sessions.set(id, { names, unsent: [] })
    }
    return sessions.get(id)
  }

  // What is recalled waits for the next prompt or result that can carry it.
  async function recall(session, event, input) {
    const answer = (await run(event, { ...session.names, ...input })).hookSpecificOutput ?? {}
    if (answer.additionalContext) session.unsent.push(answer.additionalContext)
    return answer
  }

  async function stop(id) {
    const session = await sessionOf(id)
    if (!session.names.agent_id) await run("Stop", session.names)
  }

  return {
    // Starts the server before OpenCode connects to it.
    async config(config) {
      const [entry, headers] = [config.mcp?.["agent-memory"], await run("Connect")]
      if (entry?.url && Object.keys(headers).length) entry.headers = { ...entry.headers, ...headers }
    },

    async "chat.message"({ sessionID }, { message, parts }) {
      const session = await sessionOf(sessionID)
      const isSubAgent = Boolean(session.names.agent_id)
      if (!session.hasStarted) {
        session.hasStarted = true
        const source = created.delete(sessionID) ? "startup" : "resume"
        await recall(session, isSubAgent ? "SubagentStart" : "SessionStart", { source })
      }
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic && !part.ignored)
      if (!isSubAgent) await recall(session, "UserPromptSubmit", { prompt: typed.map((part) => part.text).join("\n") })
      if (parts.length && session.unsent.length) {
        // Parts are ordered by id.
        const id = `${parts.at(-1).id}m`
        const text = session.unsent.splice(0).join("\n\n")
        parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true })
      }
    },

    async "tool.execute.before"({ tool, sessionID }, { args }) {
      const answer = await recall(await sessionOf(sessionID), "PreToolUse", { tool_name: tool, tool_input: args })
      if (answer.updatedInput) Object.assign(args, answer.updatedInput)
    },

    async "tool.execute.after"({ tool, sessionID, args }, result) {
      if (typeof result?.output !== "string") return
      const session = await sessionOf(sessionID)
      const response = { output: result.output, exit: result.metadata?.exit }
      await recall(session, "PostToolUse", { tool_name: tool, tool_input: args, tool_response: response })
      result.output = [result.output, ...session.unsent.splice(0)].join("\n\n")
    },

    async event({ event: { type, properties } }) {
      if (type === "session.created") created.add(properties.info.id)
      if (type === "session.idle") {
        const stopped = stop(properties.sessionID).finally(() => stopping.delete(stopped))
        stopping.add(stopped)
      }
    },

    // `opencode run` ends as soon as its session is idle.
    dispose: () => Promise.all(stopping),
  }
}
