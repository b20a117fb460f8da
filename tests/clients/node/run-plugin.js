// Calls our plugin as OpenCode does, and prints what became of each prompt and call.
import { pathToFileURL } from "node:url"

const toasts = []
const client = {
  session: { get: async ({ path }) => ({ data: { parentID: path.id === "child" ? "s" : undefined } }) },
  tui: { showToast: async ({ body }) => toasts.push(body.message) },
}
const [plugin] = Object.values(await import(pathToFileURL(process.argv[2])))
const hooks = await plugin({ client, directory: process.cwd() })

async function ask(sessionID) {
  const parts = [{ id: "prt_1", type: "text", text: "Go on." }]
  await hooks.event({ event: { type: "session.created", properties: { info: { id: sessionID } } } })
  await hooks["chat.message"]({ sessionID }, { message: { id: "msg_1" }, parts })
  return parts
}

await hooks.config({})
const [prompt, delegated] = [await ask("s"), await ask("child")]
const [args, result] = [{ query: "deploy" }, { output: "ok", metadata: { exit: 0 } }]
await hooks["tool.execute.before"]({ tool: "agent-memory_search_memories", sessionID: "s" }, { args })
await hooks["tool.execute.after"]({ tool: "bash", sessionID: "s", args: { command: "make" } }, result)
hooks.event({ event: { type: "session.idle", properties: { sessionID: "s" } } })
await hooks.dispose()
console.log(JSON.stringify({ prompt, delegated, args, result: result.output, toasts }))
