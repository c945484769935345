// The browser's end of `remoteClient` in drivers.js.

function encodeBytes(_key, value) {
  return value instanceof ArrayBuffer ? { $bytes: [...new Uint8Array(value)] } : value;
}

function decodeBytes(_key, value) {
  return value?.$bytes ? new Uint8Array(value.$bytes).buffer : value;
}

function report(fields) {
  window.deliverLine(JSON.stringify(fields, encodeBytes));
}

window.start = (url, { events, ...options }) => {
  const socket = window.io(url, options);
  for (const event of events) socket.on(event, (...args) => report({ event, args }));

  window.command = (line) => {
    const { event, args, id } = JSON.parse(line, decodeBytes);
    const answer = (...values) => report({ id, args: values });
    if (!event) answer(socket.io.engine.transport.name);
    else if (id === undefined) socket.emit(event, ...args);
    else socket.emit(event, ...args, answer);
  };
};
