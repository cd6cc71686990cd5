// The official AG-UI client. Each line of input is one run, and each line of output an event or how the run ended.
const { createInterface } = require("node:readline");
const { HttpAgent, buildResumeArray } = require("@ag-ui/client");

const [url, headers, threadId] = process.argv.slice(2);
const agent = new HttpAgent({ url, headers: JSON.parse(headers), threadId });
const print = (value) => console.log(JSON.stringify(value));

(async () => {
  for await (const line of createInterface({ input: process.stdin })) {
    const { content, answer } = JSON.parse(line);
    if (content) agent.addMessage({ id: `m${agent.messages.length}`, role: "user", content });
    const open = agent.pendingInterrupts;
    const resume = answer && buildResumeArray(open, Object.fromEntries(open.map(({ id }) => [id, answer])));
    const { result } = await agent.runAgent({ resume }, { onEvent: ({ event }) => void print(event) });
    print({ type: "END", result, messages: agent.messages, interrupts: agent.pendingInterrupts });
  }
})();
