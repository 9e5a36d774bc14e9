// Tries what a browser does through the router, and reports the results to the pod.

/** @returns {Promise<string>} */
function echo() {
  return new Promise((resolve, reject) => {
    const socket = new WebSocket(`wss://${location.host}/socket`);
    socket.onopen = () => socket.send("echoed");
    socket.onmessage = (event) => resolve(event.data);
    socket.onerror = () => reject(new Error("the WebSocket failed"));
  });
}

/**
 * @param {string} url
 * @returns {Promise<string>}
 */
async function text(url) {
  return (await fetch(url, { credentials: "include" })).text();
}

/** @returns {Promise<string[]>} */
async function run() {
  const [page] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  const results = [page.nextHopProtocol, await echo()];
  await text("/loaded");
  results.push(await text(`https://vault.apps.test:${location.port}/name`));
  return results;
}

run()
  .catch((error) => [String(error)])
  .then((results) => fetch("/report", { method: "POST", body: results.join(", ") }));
