//! Lines of JSON, in batches of what has already arrived.

use std::fmt::Display;
use std::io::{BufRead, BufReader, Read};

use serde_json::value::RawValue;

const BATCH_LINES: usize = 1000;
/// A batch is one line, and what else this buffer holds.
const BUFFER_BYTES: usize = 256 << 10;
const MAX_LINE_BYTES: u64 = 64 << 20;

pub struct Line {
    /// Counted from 1, blank lines included.
    pub number: u64,
    pub json: Box<RawValue>,
}

impl Line {
    /// The error for stopping at this line.
    pub fn stopped(&self, why: impl Display) -> String {
        stopped(self.number, why)
    }
}

/// Gives batches up to the first bad line, and then its error. It never waits for more input to fill a batch.
pub struct Input<R> {
    reader: BufReader<R>,
    number: u64,
    error: Option<String>,
}

impl<R: Read> Input<R> {
    pub fn new(reader: R) -> Input<R> {
        Input { reader: BufReader::with_capacity(BUFFER_BYTES, reader), number: 0, error: None }
    }

    fn fill(&mut self, batch: &mut Vec<Line>) -> Result<(), String> {
        let mut text = String::new();
        while batch.is_empty() || batch.len() < BATCH_LINES && self.reader.buffer().contains(&b'\n') {
            text.clear();
            self.number += 1;
            match self.reader.by_ref().take(MAX_LINE_BYTES + 1).read_line(&mut text) {
                Ok(0) => break,
                Ok(length) if length as u64 > MAX_LINE_BYTES => {
                    return Err(format!("a line has at most {} MiB", MAX_LINE_BYTES >> 20));
                }
                Ok(_) => {}
                Err(error) => return Err(format!("cannot read it: {error}")),
            }
            let text = text.trim_start_matches('\u{feff}').trim();
            if !text.is_empty() {
                batch.push(Line { number: self.number, json: json(text)? });
            }
        }
        Ok(())
    }
}

impl<R: Read> Iterator for Input<R> {
    type Item = Result<Vec<Line>, String>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut batch = Vec::new();
        if self.error.is_none() {
            self.error = self.fill(&mut batch).err().map(|why| stopped(self.number, why));
        }
        if batch.is_empty() { self.error.clone().map(Err) } else { Some(Ok(batch)) }
    }
}

/// Checks a payload, and keeps its text as it is.
pub fn json(text: &str) -> Result<Box<RawValue>, String> {
    RawValue::from_string(text.to_owned()).map_err(|error| {
        let fault = if error.is_eof() { "it ends too soon".into() } else { format!("see column {}", error.column()) };
        format!("not one JSON value ({fault}); text needs double quotes, and a value must fit on one line")
    })
}

fn stopped(number: u64, why: impl Display) -> String {
    format!("line {number} and all after it were not published: {why}")
}
