//! `streamfence tail`.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use data_encoding::BASE64;
use streamfence::client::{Client, Error, Event, Message, Refusal, Subscription};
use streamfence::{ErrorCode, Payload};

use crate::signals::Termination;
use crate::{Outcome, escape_controls, note, print, token};

const TOKEN: &str = "STREAMFENCE_TOKEN";

/// How long a signal may go unnoticed while nothing arrives.
const PATIENCE: Duration = Duration::from_millis(100);

/// How many bytes of messages that are already here share one write.
const WRITE_BYTES: usize = 16 << 10;

/// Subscribe to a topic, and print each payload as a line of JSON
#[derive(Debug, clap::Args)]
#[command(after_help = "\
A message is acknowledged once it is printed. Gaps and reconnects are reported on
standard error. The token, if one is needed, comes from STREAMFENCE_TOKEN.

Example:
  streamfence tail http://127.0.0.1:9092/control jobs --consumer worker-1")]
pub struct Tail {
    /// The server and the namespace, such as http://127.0.0.1:9092/feed
    #[expect(rustdoc::bare_urls, reason = "this is help text")]
    url: String,
    /// The topic
    topic: String,
    /// Name the lane, so that a later run takes up where this one ends
    #[arg(long, value_name = "NAME")]
    consumer: Option<String>,
    /// End after this many messages
    #[arg(short = 'n', long, value_name = "N")]
    count: Option<u64>,
    /// Let at most this many messages be on their way
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    window: Option<u32>,
    /// The server's path setting
    #[arg(long, default_value = "/socket.io/")]
    path: String,
    /// Trust the CA certificates in this PEM file, and not the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

impl Tail {
    pub fn run(self) -> Outcome {
        let mut client = self.subscribe()?;
        let termination = Termination::listen()?;
        note(format_args!("subscribed to {}", self.topic));

        let mut left = self.count.unwrap_or(u64::MAX);
        let mut page = Page::default();
        while left > 0 && !termination.is_asked() {
            let timeout = if page.messages.is_empty() { PATIENCE } else { Duration::ZERO };
            let other = match client.recv_timeout(timeout) {
                Ok(Some(Event::Message(message))) => {
                    left -= 1;
                    page.add(message);
                    if page.text.len() < WRITE_BYTES {
                        continue;
                    }
                    Ok(None)
                }
                other => other,
            };
            if !page.print()? {
                break;
            }
            other?.map_or(Ok(()), report)?;
        }
        page.print()?;
        if let Err(error) = client.close() {
            note(format_args!("warning: the last messages may come again, since {error}"));
        }
        Ok(ExitCode::SUCCESS)
    }

    fn subscribe(&self) -> Outcome<Client> {
        let mut builder = Client::builder(&self.url).path(&self.path);
        if let Some(token) = token(TOKEN)? {
            builder = builder.token(token);
        }
        if let Some(file) = &self.ca_file {
            builder =
                builder.ca_pem(fs::read(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?);
        }
        let mut subscription = Subscription::new(&self.topic);
        if let Some(consumer) = &self.consumer {
            subscription = subscription.consumer(consumer);
        }
        if let Some(window) = self.window {
            subscription = subscription.window(window);
        }
        let mut client = builder.connect().map_err(|error| match error {
            Error::Io(_) | Error::Refused(Refusal { code: None, .. }) => {
                format!("{error}; the URL needs the port for clients and a namespace, as in http://127.0.0.1:9092/feed")
            }
            error => with_hint(error),
        })?;
        client.subscribe(subscription).map_err(with_hint)?;
        Ok(client)
    }
}

/// Messages that have come and are not yet printed.
#[derive(Default)]
struct Page {
    text: String,
    messages: Vec<Message>,
}

impl Page {
    fn add(&mut self, message: Message) {
        if !self.messages.is_empty() {
            self.text.push('\n');
        }
        self.text += &line(&message.payload);
        self.messages.push(message);
    }

    /// Prints the messages, then acknowledges them. Tells whether anyone still reads the output.
    fn print(&mut self) -> Outcome<bool> {
        let Page { text, messages } = std::mem::take(self);
        let printed = messages.is_empty() || print(text)?;
        if printed {
            messages.iter().for_each(Message::done);
        }
        Ok(printed)
    }
}

/// A payload on one line, with the same value. In JSON a raw line break or tab can only stand between tokens.
fn line(payload: &Payload) -> String {
    let json = escape_controls(&payload.json.replace(['\n', '\r', '\t'], ""));
    let attachments: Vec<String> = payload.attachments.iter().map(|bytes| BASE64.encode(bytes)).collect();
    if attachments.is_empty() {
        json
    } else {
        format!(r#"{{"json":{json},"base64":{}}}"#, serde_json::json!(attachments))
    }
}

/// Tells of an event that is no message. An error from the server means that the lane is gone.
fn report(event: Event) -> Outcome<()> {
    match event {
        Event::Error(refusal) => return Err(with_hint(Error::Refused(refusal)).into()),
        Event::Gap(gap) => note(format_args!("gap: {gap}")),
        Event::Disconnected(why) => note(format_args!("reconnecting: {why}")),
        Event::Reconnected { .. } => note("reconnected"),
        _ => {}
    }
    Ok(())
}

fn with_hint(error: Error) -> String {
    let code = if let Error::Refused(refusal) = &error { refusal.code } else { None };
    match code {
        Some(ErrorCode::AuthRejected | ErrorCode::TokenExpired) => format!("{error}; put a valid token in {TOKEN}"),
        Some(ErrorCode::ConsumerRequired) => format!("{error}; add --consumer NAME"),
        _ => error.to_string(),
    }
}
