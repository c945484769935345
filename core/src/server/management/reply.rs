//! A reply, and how it goes out.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::json;
use tiny_http::{Header, Method, Request, Response};

use super::offers_upgrade;

#[derive(Debug)]
pub(super) struct Reply {
    status: u16,
    headers: Vec<(&'static str, &'static str)>,
    body: Vec<u8>,
}

impl Reply {
    pub fn text(status: u16, content_type: &'static str, body: impl Into<Vec<u8>>) -> Reply {
        Reply { status, headers: vec![("Content-Type", content_type)], body: body.into() }
    }

    pub fn json(status: u16, value: &impl Serialize) -> Reply {
        let mut body = serde_json::to_vec(value).expect("replies are plain data");
        body.push(b'\n');
        Reply::text(status, "application/json", body)
    }

    pub fn error(status: u16, code: &str, message: impl Display) -> Reply {
        Reply::json(status, &json!({ "error": { "code": code, "message": message.to_string() } }))
    }

    pub fn bad_request(message: impl Display) -> Reply {
        Reply::error(400, "BAD_REQUEST", message)
    }

    pub fn with_header(mut self, name: &'static str, value: &'static str) -> Reply {
        self.headers.push((name, value));
        self
    }

    /// Afterwards tiny_http skips what is unread of the request's body, which can take as long as the client likes.
    pub fn send(self, request: Request) -> io::Result<()> {
        let mut response =
            Response::from_data(self.body).with_status_code(self.status).with_chunked_threshold(usize::MAX);
        for (name, value) in self.headers {
            response.add_header(Header::from_bytes(name, value).expect("our headers are ASCII"));
        }
        if !offers_upgrade(&request) {
            return request.respond(response);
        }
        // tiny_http refuses to write this header, and a client that is not told would use the connection again.
        let mut bytes = Vec::new();
        response.raw_print(&mut bytes, request.http_version().clone(), &[], *request.method() == Method::Head, None)?;
        let after_status = memchr::memchr(b'\n', &bytes).map_or(0, |end| end + 1);
        bytes.splice(after_status..after_status, *b"Connection: close\r\n");
        let mut writer = request.into_writer();
        writer.write_all(&bytes)?;
        writer.flush()
    }
}
