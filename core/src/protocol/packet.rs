//! Socket.IO packets: `<type>[<attachments>-][<namespace>,][<id>][<JSON>]`. Protocols 4 and 5 share this form.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Connect,
    Disconnect,
    Event,
    Ack,
    ConnectError,
}

/// A packet whose JSON is not yet looked at. The binary types are `Event` and `Ack` with attachments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Packet<'a> {
    pub kind: Kind,
    pub attachments: usize,
    /// As written, so perhaps with a query.
    pub namespace: &'a str,
    pub id: Option<u64>,
    pub data: &'a str,
}

impl<'a> Packet<'a> {
    /// A packet with no attachments, id or data.
    pub fn new(kind: Kind, namespace: &'a str) -> Packet<'a> {
        Packet { kind, attachments: 0, namespace, id: None, data: "" }
    }

    /// Reads what follows the Engine.IO `4`.
    pub fn parse(text: &'a str) -> Result<Packet<'a>, &'static str> {
        let (kind, binary) = match text.as_bytes().first() {
            Some(b'0') => (Kind::Connect, false),
            Some(b'1') => (Kind::Disconnect, false),
            Some(b'2') => (Kind::Event, false),
            Some(b'3') => (Kind::Ack, false),
            Some(b'4') => (Kind::ConnectError, false),
            Some(b'5') => (Kind::Event, true),
            Some(b'6') => (Kind::Ack, true),
            _ => return Err("unknown Socket.IO packet type"),
        };
        let (mut packet, mut rest) = (Packet::new(kind, "/"), &text[1..]);
        if binary {
            let (count, after) = digits(rest);
            packet.attachments = count.parse().map_err(|_| "bad count of attachments")?;
            rest = after.strip_prefix('-').ok_or("bad count of attachments")?;
        }
        if rest.starts_with('/') {
            let end = rest.bytes().position(|byte| byte == b',').unwrap_or(rest.len());
            (packet.namespace, rest) = (&rest[..end], rest.get(end + 1..).unwrap_or_default());
        }
        let (id, data) = digits(rest);
        if !id.is_empty() {
            packet.id = Some(id.parse().map_err(|_| "bad callback id")?);
        }
        Ok(Packet { data, ..packet })
    }

    /// Writes all that comes between the Engine.IO `4` and the data.
    pub fn write_head(&self, out: &mut String) {
        let binary = self.attachments > 0;
        out.push(match self.kind {
            Kind::Connect => '0',
            Kind::Disconnect => '1',
            Kind::Event if binary => '5',
            Kind::Ack if binary => '6',
            Kind::Event => '2',
            Kind::Ack => '3',
            Kind::ConnectError => '4',
        });
        if binary {
            out.extend([itoa::Buffer::new().format(self.attachments), "-"]);
        }
        if self.namespace != "/" {
            out.extend([self.namespace, ","]);
        }
        if let Some(id) = self.id {
            out.push_str(itoa::Buffer::new().format(id));
        }
    }

    /// The whole Engine.IO message.
    pub fn to_text(self) -> String {
        let mut text = String::with_capacity(self.namespace.len() + self.data.len() + 8);
        text.push('4');
        self.write_head(&mut text);
        text + self.data
    }
}

fn digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}
