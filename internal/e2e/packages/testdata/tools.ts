// What a team has before it joins.
import fs from "node:fs/promises";
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, tool } from "ai";
import { z } from "zod";

const model = openai("scripted");
const prompt = "Add a currency to invoices.";

const readInput = z.object({ path: z.string() });
const writeInput = readInput.extend({ content: z.string() });

const readFile = ({ path }: z.infer<typeof readInput>) => fs.readFile(path, "utf8");

async function writeFile({ path, content }: z.infer<typeof writeInput>) {
  await fs.writeFile(path, content);
  return "written";
}
