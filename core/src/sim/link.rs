//! One Engine.IO session as a client keeps it: a WebSocket, or polls and posts, or the way from these to that.

use serde_json::{Value, json};

use super::network::Network;
use super::wire::{self, Frame, Packet};

#[derive(Clone, Copy, Debug)]
pub(super) struct Dial {
    pub polling: bool,
    /// Engine.IO 3, where the client pings.
    pub legacy: bool,
    /// What each of its sockets holds unread.
    pub buffer: usize,
}

impl Dial {
    pub const FAST: Dial = Dial { polling: false, legacy: false, buffer: usize::MAX };
}

pub(super) struct Link {
    /// The socket of the handshake, by which the server knows the session's address.
    pub port: usize,
    pub dial: Dial,
    pub inbox: Vec<Packet>,
    /// Packets that wait for the transport.
    pub outbox: Vec<String>,
    /// How many more bytes it reads, if it is slow or stalled.
    pub allowance: Option<usize>,
    pub keeps_heartbeat: bool,
    /// When each ping came.
    pub pings: Vec<u64>,
    /// When the session was found to be over.
    pub closed: Option<u64>,
    sid: Option<String>,
    ping_interval_ms: u64,
    last_ping: u64,
    poll: Option<Stream>,
    post: Option<Stream>,
    websocket: Option<Stream>,
    /// The server has answered the probe, so the link lets its requests end.
    probed: bool,
    partial: Option<Packet>,
}

struct Stream {
    socket: usize,
    input: Vec<u8>,
    awaits_response: bool,
}

impl Link {
    pub fn open(network: &mut Network, dial: Dial) -> Link {
        let mut link = Link {
            port: network.sockets.len(),
            dial,
            inbox: Vec::new(),
            outbox: Vec::new(),
            allowance: None,
            keeps_heartbeat: true,
            pings: Vec::new(),
            closed: None,
            sid: None,
            ping_interval_ms: u64::MAX,
            last_ping: 0,
            poll: None,
            post: None,
            websocket: None,
            probed: false,
            partial: None,
        };
        let stream = Some(link.request(network, None, !dial.polling, ""));
        *if dial.polling { &mut link.poll } else { &mut link.websocket } = stream;
        link
    }

    pub fn emit(&mut self, namespace: &str, event: &str, body: Value) {
        self.outbox.push(format!("42{namespace},{}", json!([event, body])));
    }

    pub fn join(&mut self, namespace: &str, auth: &Value) {
        self.outbox.push(match auth["token"].as_str() {
            _ if !self.dial.legacy => format!("40{namespace},{auth}"),
            token => format!("40{namespace}?token={},", token.unwrap_or_default()),
        });
    }

    /// The sockets that it has now.
    pub fn sockets(&self) -> Vec<usize> {
        [&self.poll, &self.post, &self.websocket].into_iter().flatten().map(|stream| stream.socket).collect()
    }

    pub fn is_polling(&self) -> bool {
        self.poll.is_some()
    }

    pub fn begin_upgrade(&mut self, network: &mut Network) {
        if self.is_polling() && self.sid.is_some() && self.websocket.is_none() {
            self.websocket = Some(self.request(network, None, true, ""));
        }
    }

    pub fn abort_upgrade(&mut self, network: &mut Network) {
        if let Some(stream) = self.websocket.take_if(|_| self.poll.is_some()) {
            network.sockets[stream.socket].reset();
            self.probed = false;
        }
    }

    /// Breaks its sockets, which the server notices.
    pub fn cut(&mut self, network: &mut Network) {
        self.sockets().into_iter().for_each(|socket| network.sockets[socket].reset());
        self.vanish();
    }

    /// Falls silent for good, and leaves its sockets open.
    pub fn vanish(&mut self) {
        (self.poll, self.post, self.websocket) = (None, None, None);
        self.closed.get_or_insert(u64::MAX);
    }

    /// Reads and writes what it can, and tells whether that was anything.
    pub fn pump(&mut self, network: &mut Network, now: u64) -> bool {
        if self.closed.is_some() {
            return false;
        }
        let mut busy = false;
        for stream in [&mut self.poll, &mut self.post, &mut self.websocket].into_iter().flatten() {
            let bytes = network.sockets[stream.socket].read(self.allowance.unwrap_or(usize::MAX));
            self.allowance.iter_mut().for_each(|allowance| *allowance -= bytes.len());
            busy |= !bytes.is_empty();
            stream.input.extend(bytes);
        }
        let frames = self.take_frames(network);
        frames.into_iter().for_each(|frame| self.hear(frame, now));
        if self.closed.is_some() {
            self.cut(network);
            return true;
        }
        if self.dial.legacy && self.keeps_heartbeat && now - self.last_ping >= self.ping_interval_ms {
            self.last_ping = now;
            self.outbox.push("2".into());
        }
        self.write(network) || busy
    }

    fn take_frames(&mut self, network: &mut Network) -> Vec<Frame> {
        let (mut frames, legacy) = (Vec::new(), self.dial.legacy);
        match self.poll.as_mut().and_then(|stream| stream.response(network)) {
            Some((200, body)) => frames = wire::split_poll(&body, legacy),
            other => frames.extend(other.map(|_| Frame::Close)),
        }
        let posted = self.post.as_mut().and_then(|stream| stream.response(network));
        frames.extend(posted.filter(|(status, _)| *status != 200).map(|_| Frame::Close));
        let Some(stream) = &mut self.websocket else { return frames };
        let mut framed = Vec::new();
        match stream.response(network) {
            Some((101, _)) if self.poll.is_some() => stream.send(network, wire::text_frame("2probe")),
            Some((101, _)) | None => {}
            Some(_) => framed.push(Frame::Close),
        }
        if !stream.awaits_response && framed.is_empty() {
            framed = wire::take_frames(&mut stream.input, legacy);
            framed.extend(stream.is_over(network).then_some(Frame::Close));
        }
        match (self.is_polling(), &*framed) {
            (false, _) => frames.extend(framed),
            (_, []) => {}
            (_, [.., Frame::Close]) => self.abort_upgrade(network),
            (_, [Frame::Text(text)]) if text == "3probe" => self.probed = true,
            _ => panic!("{framed:?} came before the upgrade"),
        }
        frames
    }

    fn hear(&mut self, frame: Frame, now: u64) {
        match frame {
            Frame::Close => drop(self.closed.get_or_insert(now)),
            Frame::Binary(bytes) => {
                let packet = self.partial.as_mut().expect("an attachment is due");
                packet.attachments.push(bytes);
                packet.missing_attachments -= 1;
            }
            Frame::Text(text) if self.partial.is_some() => panic!("{text:?} came where an attachment was due"),
            Frame::Text(text) => match text.split_at(1) {
                ("0", open) => {
                    let open: Value = serde_json::from_str(open).unwrap();
                    self.sid = open["sid"].as_str().map(str::to_owned);
                    (self.ping_interval_ms, self.last_ping) = (open["pingInterval"].as_u64().unwrap(), now);
                }
                ("1", _) => self.closed = Some(now),
                ("2", _) => {
                    self.pings.push(now);
                    self.outbox.extend(self.keeps_heartbeat.then(|| "3".into()));
                }
                ("4", packet) => self.partial = Some(Packet::parse(packet)),
                (kind, _) => assert!(["3", "6"].contains(&kind), "{text:?} is no packet"),
            },
        }
        let whole = self.partial.take_if(|packet| packet.missing_attachments == 0);
        self.inbox.extend(whole.map(|packet| Packet { at: now, ..packet }));
    }

    fn write(&mut self, network: &mut Network) -> bool {
        let is_free = |stream: &Option<Stream>| stream.as_ref().is_none_or(|stream| !stream.awaits_response);
        if self.probed && is_free(&self.poll) && is_free(&self.post) {
            [self.poll.take(), self.post.take()].iter().flatten().for_each(|it| network.sockets[it.socket].reset());
            self.outbox.insert(0, "5".into());
            self.probed = false;
        }
        if self.sid.is_none() || self.probed {
            return false;
        }
        if let (None, Some(stream)) = (&self.poll, &self.websocket) {
            return self.outbox.drain(..).map(|text| stream.send(network, wire::text_frame(&text))).count() > 0;
        }
        let (polls, posts) = (is_free(&self.poll), is_free(&self.post) && !self.outbox.is_empty());
        if polls {
            let kept = self.poll.take();
            self.poll = Some(self.request(network, kept, false, ""));
        }
        if posts {
            let (kept, body) = (self.post.take(), wire::join_post(&std::mem::take(&mut self.outbox), self.dial.legacy));
            self.post = Some(self.request(network, kept, false, &body));
        }
        polls || posts
    }

    fn request(&self, network: &mut Network, kept: Option<Stream>, websocket: bool, body: &str) -> Stream {
        let kept = kept.filter(|stream| !stream.is_over(network));
        let socket = kept.map_or_else(|| network.dial(self.dial.buffer), |stream| stream.socket);
        let (version, transport) = (4 - u8::from(self.dial.legacy), if websocket { "websocket" } else { "polling" });
        let sid = self.sid.as_ref().map(|sid| format!("&sid={sid}")).unwrap_or_default();
        let method = if body.is_empty() { "GET" } else { "POST" };
        let stream = Stream { socket, input: Vec::new(), awaits_response: true };
        stream.send(network, wire::request(method, &format!("EIO={version}&transport={transport}{sid}"), body));
        stream
    }
}

impl Stream {
    fn send(&self, network: &mut Network, bytes: Vec<u8>) {
        network.sockets[self.socket].to_server.extend(bytes);
    }

    fn is_over(&self, network: &Network) -> bool {
        network.sockets[self.socket].finished && network.sockets[self.socket].to_client.is_empty()
    }

    /// The response, once it is whole. If the stream has ended without one, its status is 0.
    fn response(&mut self, network: &Network) -> Option<(u16, String)> {
        if !self.awaits_response {
            return None;
        }
        let response = wire::take_response(&mut self.input).or_else(|| self.is_over(network).then(Default::default));
        self.awaits_response = response.is_none();
        response
    }
}
