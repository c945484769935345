//! `POST /publish`, from the client's side.

use std::fmt;
use std::io::ErrorKind;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use ureq::Agent;
use ureq::http::Uri;

use crate::{Outcome, token};

const TOKEN: &str = "STREAMFENCE_MANAGEMENT_TOKEN";

/// How long a request may take, besides its wait for room.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Each receipt may name every client of a large server.
const MAX_ANSWER_BYTES: u64 = 1 << 30;

/// A server's management port, and what is published there.
pub struct Port {
    agent: Agent,
    url: String,
    token: Option<String>,
    target: Target,
}

#[derive(Serialize)]
pub struct Target {
    pub namespace: String,
    pub topic: String,
    pub key: Option<String>,
}

/// What became of one message.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Answer {
    message_id: String,
    pub admitted: u64,
    pub refused: Vec<String>,
    #[serde(skip_serializing)]
    pub error: Option<Refusal>,
}

#[derive(Deserialize)]
pub struct Refusal {
    pub code: String,
    pub message: String,
}

/// Why a whole request failed.
#[derive(Debug)]
pub enum Fault {
    /// Nothing was published, because of a message or of the size of all together.
    Content(String),
    /// Nothing was published, for another reason.
    Refused(String),
    /// There was no proper answer, so the messages may have been published.
    Unknown(String),
}

impl Port {
    pub fn new(url: &str, target: Target) -> Outcome<Port> {
        let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
        let is_plain = |uri: Uri| uri.scheme_str() == Some("http") && uri.query().is_none() && !url.contains('@');
        if !url.parse().is_ok_and(is_plain) {
            return Err("--url needs the management port's address, such as http://127.0.0.1:9093".into());
        }
        // The token goes to this address and to no other.
        let agent = Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false).build().into();
        let url = url.trim_end_matches('/').trim_end_matches("/publish").to_owned();
        Ok(Port { agent, url, token: token(TOKEN)?, target })
    }

    /// Publishes the payloads in order, and gives one answer for each.
    pub fn post<'a>(
        &self,
        payloads: impl IntoIterator<Item = &'a RawValue>,
        wait: Duration,
    ) -> Result<Vec<Answer>, Fault> {
        #[derive(Serialize)]
        struct Entry<'a> {
            #[serde(flatten)]
            target: &'a Target,
            payload: &'a RawValue,
        }
        let entries: Vec<_> = payloads.into_iter().map(|payload| Entry { target: &self.target, payload }).collect();
        let body = serde_json::to_vec(&entries).map_err(|error| Fault::Content(error.to_string()))?;
        let (status, body) = self.exchange(&body, wait).map_err(|error| self.broken(error))?;

        if let Ok(answers) = serde_json::from_slice::<Vec<Answer>>(&body)
            && answers.len() == entries.len()
        {
            return Ok(answers);
        }
        let Ok(Answer { error: Some(Refusal { message, .. }), .. }) = serde_json::from_slice(&body) else {
            let why = format!("{} answers with status {status}, and not as a management port; check --url", self.url);
            return Err(if (400..500).contains(&status) { Fault::Refused(why) } else { Fault::Unknown(why) });
        };
        let message = message.trim_start_matches("entry 0: ").to_owned();
        Err(match status {
            400 | 413 => Fault::Content(message),
            401 => Fault::Refused(format!("{message}; put the server's managementToken in {TOKEN}")),
            _ => Fault::Refused(message),
        })
    }

    fn exchange(&self, body: &[u8], wait: Duration) -> Result<(u16, Vec<u8>), ureq::Error> {
        let request = self.agent.post(format!("{}/publish?waitMs={}", self.url, wait.as_millis()));
        let mut request =
            request.config().timeout_global(Some(wait + TIMEOUT)).build().content_type("application/json");
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let mut response = request.send(body)?;
        Ok((response.status().as_u16(), response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec()?))
    }

    fn broken(&self, error: ureq::Error) -> Fault {
        match error {
            ureq::Error::Io(error) if error.kind() == ErrorKind::ConnectionRefused => Fault::Refused(format!(
                "nothing listens at {}; start a server with a managementPort, or set --url",
                self.url
            )),
            ureq::Error::HostNotFound => Fault::Refused(format!("the host of {} is not known", self.url)),
            error => Fault::Unknown(format!("no answer from {}: {error}", self.url)),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Fault::Content(why) | Fault::Refused(why) | Fault::Unknown(why)) = self;
        f.write_str(why)
    }
}

impl std::error::Error for Fault {}
