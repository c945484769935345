//! `streamfence publish`.

mod input;
mod port;

use std::io;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::value::RawValue;

use self::input::{Input, Line};
use self::port::{Answer, Fault, Port, Target};
use crate::{Outcome, note, print};

/// The exit code when everything was published, but some client's lane refused some of it.
const SOME_REFUSED: u8 = 3;

/// Publish through a server's management port
#[derive(Debug, clap::Args)]
#[command(after_help = "\
With no JSON, each line of standard input is one message. At a line that cannot be
published, it stops and names the line. The token, if one is needed, comes from
STREAMFENCE_MANAGEMENT_TOKEN.

The exit code is 1 if a message was not published, and 3 if all were but some
client's lane refused one.

Examples:
  streamfence publish /feed prices '{\"price\": 42.5}' --key ACME
  streamfence publish /control jobs < jobs.jsonl")]
pub struct Publish {
    /// The namespace, such as /feed
    namespace: String,
    /// The topic
    topic: String,
    /// The payload
    #[arg(allow_negative_numbers = true, value_parser = input::json)]
    json: Option<Box<RawValue>>,
    /// The key by which messages are coalesced and retained
    #[arg(long, value_name = "K")]
    key: Option<String>,
    /// The management port
    #[arg(long, default_value = "http://127.0.0.1:9093")]
    url: String,
    /// How long to wait for room in full lanes; with 0 no client sets the pace
    #[arg(long, value_name = "MS", default_value_t = 5000)]
    wait_ms: u32,
}

impl Publish {
    pub fn run(self) -> Outcome {
        let port = Port::new(&self.url, Target { namespace: self.namespace, topic: self.topic, key: self.key })?;
        let wait = Duration::from_millis(self.wait_ms.into());
        let refused = match self.json {
            Some(json) => publish_one(&port, &json, wait)?,
            None => Stream { port, wait, patient: true, totals: Totals::default() }.publish(Input::new(io::stdin()))?,
        };
        if refused == 0 {
            return Ok(ExitCode::SUCCESS);
        }
        note(format_args!("warning: full lanes refused {refused} of the deliveries; their clients get a gap"));
        Ok(SOME_REFUSED.into())
    }
}

/// Prints the receipt, and gives the number of lanes that refused.
fn publish_one(port: &Port, json: &RawValue, wait: Duration) -> Outcome<usize> {
    let answer = port.post([json], wait)?.remove(0);
    if let Some(fault) = answer.error {
        return Err(format!("not published: {}", fault.message).into());
    }
    print(serde_json::to_string(&answer)?)?;
    Ok(answer.refused.len())
}

/// Publishes lines in order, and none after one that fails.
struct Stream {
    port: Port,
    wait: Duration,
    /// Whether to wait for room. A client that has let a wait run out must not hold up the others again.
    patient: bool,
    totals: Totals,
}

#[derive(Default, Serialize)]
struct Totals {
    published: usize,
    /// Counted once for each lane and message.
    admitted: u64,
    refused: usize,
}

impl Stream {
    /// Prints the totals, and gives the number of refusals.
    fn publish(mut self, mut input: Input<io::Stdin>) -> Outcome<usize> {
        let outcome = input.try_for_each(|batch| self.send(&batch?));
        print(serde_json::to_string(&self.totals)?)?;
        outcome.map(|()| self.totals.refused)
    }

    fn send(&mut self, mut lines: &[Line]) -> Outcome<()> {
        while let [first, .., last] | [first @ last] = lines {
            let (wait, start) = (if self.patient { self.wait } else { Duration::ZERO }, Instant::now());
            let answers = match self.port.post(lines.iter().map(|line| &*line.json), wait) {
                Ok(answers) => answers,
                // Nothing was published. Halving finds the line at fault, or a size that the server takes.
                Err(Fault::Content(_)) if lines.len() > 1 => {
                    let (front, back) = lines.split_at(lines.len() / 2);
                    return self.send(front).and_then(|()| self.send(back));
                }
                Err(Fault::Unknown(why)) => {
                    let (first, last) = (first.number, last.number);
                    return Err(format!("lines {first} to {last} may or may not be published: {why}").into());
                }
                Err(fault) => return Err(first.stopped(fault).into()),
            };
            answers.iter().for_each(|answer| self.totals.add(answer));
            let Some((index, fault)) =
                answers.iter().enumerate().find_map(|(i, answer)| Some((i, answer.error.as_ref()?)))
            else {
                if !wait.is_zero() && start.elapsed() >= wait {
                    note("warning: a client is not keeping up; from here on its topic's policy acts without a wait");
                    self.patient = false;
                }
                return Ok(());
            };
            let passed = lines.iter().zip(&answers).skip(index).filter(|(_, answer)| answer.error.is_none());
            let passed: Vec<u64> = passed.map(|(line, _)| line.number).collect();
            if !passed.is_empty() {
                let why = format!("{}; of the later lines, only {passed:?} were published", fault.message);
                return Err(format!("line {} was not published: {why}", lines[index].number).into());
            }
            // No lane took the rest, so sending it again keeps the order. That is worth it while the lanes move.
            if fault.code != "PUBLISH_REJECTED" || self.wait.is_zero() || index == 0 && self.patient {
                return Err(lines[index].stopped(&fault.message).into());
            }
            (lines, self.patient) = (&lines[index..], true);
        }
        Ok(())
    }
}

impl Totals {
    fn add(&mut self, answer: &Answer) {
        if answer.error.is_none() {
            self.published += 1;
            self.admitted += answer.admitted;
            self.refused += answer.refused.len();
        }
    }
}
