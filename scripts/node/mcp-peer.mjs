// Relays tool calls from stdin to `leasefence mcp` through the official TypeScript SDK's client,
// which checks every message against its own copy of the protocol. The first line out is what it was offered.

import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const client = new Client({ name: "peer", version: "1" });
await client.connect(new StdioClientTransport({ command: "leasefence", args: ["mcp"], env: process.env }));
const { tools } = await client.listTools();
console.log(JSON.stringify({ instructions: client.getInstructions(), tools: tools.map(({ name }) => name) }));

for await (const line of createInterface({ input: process.stdin })) {
  const { tool, ...rest } = JSON.parse(line);
  const { isError, content } = await client.callTool({ name: tool, arguments: rest }, undefined, {
    timeout: 300_000,
  });
  const [{ text }] = content;
  console.log(JSON.stringify({ text, failed: isError }));
}
await client.close();
