// Fetches, uploads and streams, and reports how each went and by which protocol.
const protocol = async response => response.headers.get("Protocol");
const pattern = size => Uint8Array.from({length: size}, (_, i) => i % 251);
const same = (a, b) => a.length === b.length && a.every((byte, i) => byte === b[i]);

async function run() {
  const sent = pattern(2 << 20);
  const fetched = await fetch("/large");
  const report = [`fetch ${await protocol(fetched)} ${same(new Uint8Array(await fetched.arrayBuffer()), sent)}`];

  const uploaded = await fetch("/echo", {method: "POST", body: sent});
  report.push(`upload ${await protocol(uploaded)} ${same(new Uint8Array(await uploaded.arrayBuffer()), sent)}`);

  // The pod sends its second piece only when it is told that the first has arrived.
  const streamed = await fetch("/stream");
  const reader = streamed.body.pipeThrough(new TextDecoderStream()).getReader();
  const first = (await reader.read()).value;
  await fetch("/heard");
  report.push(`stream ${await protocol(streamed)} ${first}${(await reader.read()).value}`.replaceAll("\n", "."));
  return report.join(", ");
}

run().catch(String).then(report => fetch("/report", {method: "POST", body: report}));
