//! The arguments of a plain Socket.IO event or callback.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

/// The arguments of an event or a callback: JSON values as they were sent, and binary attachments.
///
/// ```
/// let args = streamfence::Args::new().json("frame")?.bytes([1, 2, 3]);
/// assert_eq!(args.parse::<String>(0)?, "frame");
/// assert_eq!(args.as_bytes(1), Some(&[1, 2, 3][..]));
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Args {
    /// The values, each with a comma before it.
    text: String,
    ends: Vec<usize>,
    attachments: Vec<Vec<u8>>,
}

impl Args {
    /// No arguments.
    pub fn new() -> Args {
        Args::default()
    }

    /// Adds a value.
    pub fn json<T: Serialize + ?Sized>(self, value: &T) -> Result<Args, serde_json::Error> {
        Ok(self.with(&serde_json::to_string(value)?))
    }

    /// Adds JSON text, which is checked and then sent as it is.
    pub fn raw_json(self, text: &str) -> Result<Args, serde_json::Error> {
        Ok(self.with(serde_json::from_str::<&RawValue>(text)?.get()))
    }

    /// Adds a binary argument.
    pub fn bytes(mut self, bytes: impl Into<Vec<u8>>) -> Args {
        let placeholder = format!(r#"{{"_placeholder":true,"num":{}}}"#, self.attachments.len());
        self.attachments.push(bytes.into());
        self.with(&placeholder)
    }

    /// How many arguments there are.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// An argument's JSON text, byte for byte.
    pub fn raw(&self, index: usize) -> Option<&str> {
        let end = *self.ends.get(index)?;
        Some(&self.text[index.checked_sub(1).map_or(0, |before| self.ends[before]) + 1..end])
    }

    /// Parses an argument. One that is missing reads as null.
    pub fn parse<T: DeserializeOwned>(&self, index: usize) -> Result<T, serde_json::Error> {
        serde_json::from_str(self.raw(index).unwrap_or("null"))
    }

    /// An argument's bytes, if it is binary.
    pub fn as_bytes(&self, index: usize) -> Option<&[u8]> {
        self.attachments.get(Placeholder::number(self.raw(index)?)?).map(Vec::as_slice)
    }

    /// Every attachment. In the JSON text, `{"_placeholder":true,"num":0}` stands for the first.
    pub fn attachments(&self) -> &[Vec<u8>] {
        &self.attachments
    }

    /// Reads a packet's array, leaving out its first `skip` values: 1 for an event's name, 0 for a callback.
    pub(crate) fn from_array(array: &str, skip: usize, attachments: Vec<Vec<u8>>) -> Result<Args, serde_json::Error> {
        let values: Vec<&RawValue> = serde_json::from_str(array)?;
        Ok(values.iter().skip(skip).fold(Args { attachments, ..Args::new() }, |args, value| args.with(value.get())))
    }

    /// Writes a packet's array, with the event's name first if there is one.
    pub(crate) fn write_array(&self, event: Option<&str>, out: &mut String) {
        out.push('[');
        match event {
            Some(name) => out.extend([&serde_json::Value::from(name).to_string(), self.text.as_str()]),
            None => out.push_str(self.text.get(1..).unwrap_or_default()),
        }
        out.push(']');
    }

    pub(crate) fn into_attachments(self) -> Vec<Vec<u8>> {
        self.attachments
    }

    /// About how many bytes of memory these take.
    pub(crate) fn footprint(&self) -> usize {
        self.text.len() + size_of_val(&*self.ends) + self.attachments.iter().map(Vec::len).sum::<usize>()
    }

    fn with(mut self, json: &str) -> Args {
        self.text.extend([",", json]);
        self.ends.push(self.text.len());
        self
    }
}

/// The object that stands for an attachment.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Placeholder {
    _placeholder: bool,
    num: usize,
}

impl Placeholder {
    /// The attachment's index, if `json` starts with a placeholder.
    pub fn number(json: &str) -> Option<usize> {
        let first = serde_json::Deserializer::from_str(json).into_iter::<Placeholder>().next()?.ok()?;
        (json.starts_with('{') && first._placeholder).then_some(first.num)
    }
}
