//! Text files that are read again when they change.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// Far more than any chain or key set needs.
const MAX_SIZE: u64 = 4 << 20;

/// A file, and the setting that names it.
#[derive(Clone, Debug)]
pub(super) struct Source {
    pub key: &'static str,
    pub path: PathBuf,
}

/// Files that belong together. Their text is compared, since times of change miss a swapped link or a restored copy.
pub(super) struct Files<const N: usize> {
    sources: [Source; N],
    seen: Result<Vec<String>, String>,
}

/// The text of one file.
#[derive(Clone, Copy)]
pub(super) struct Text<'a> {
    pub source: &'a Source,
    pub text: &'a str,
}

impl Source {
    /// An error about this file.
    pub fn fault(&self, cause: impl fmt::Display) -> String {
        format!("{} {:?}: {cause}", self.key, self.path)
    }
}

impl<const N: usize> Files<N> {
    pub fn read(sources: [Source; N]) -> Self {
        Files { seen: read_all(&sources), sources }
    }

    /// Parses the text that was last read.
    pub fn parse<T>(&self, parse: impl FnOnce([Text<'_>; N]) -> Result<T, String>) -> Result<T, String> {
        let texts = self.seen.as_ref()?;
        parse(std::array::from_fn(|index| Text { source: &self.sources[index], text: &texts[index] }))
    }

    /// Gives a new value if the files have changed and are good. Each change is logged once, whatever comes of it.
    pub fn reload<T>(&mut self, what: &str, parse: impl FnOnce([Text<'_>; N]) -> Result<T, String>) -> Option<T> {
        let now = read_all(&self.sources);
        if now == self.seen {
            return None;
        }
        self.seen = now;
        self.parse(parse)
            .inspect(|_| log::info!("reloaded the {what} from {:?}", self.sources[0].path))
            .inspect_err(|why| log::warn!("keeping the old {what}: {why}"))
            .ok()
    }
}

impl<const N: usize> fmt::Debug for Files<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.sources.fmt(f)
    }
}

fn read_all(sources: &[Source]) -> Result<Vec<String>, String> {
    sources.iter().map(|source| read_text(&source.path).map_err(|error| source.fault(error))).collect()
}

fn read_text(path: &Path) -> io::Result<String> {
    let text = io::read_to_string(File::open(path)?.take(MAX_SIZE + 1))?;
    if text.len() as u64 > MAX_SIZE {
        return Err(io::Error::other(format!("the file has more than {MAX_SIZE} bytes")));
    }
    // Joining files that each begin with a byte order mark leaves marks in the middle too.
    Ok(text.replace('\u{feff}', ""))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn each_change_is_parsed_once_and_a_bad_one_gives_nothing() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("number");
        let number = |[file]: [Text<'_>; 1]| file.text.parse::<u8>().map_err(|error| file.source.fault(error));
        let mut files = Files::read([Source { key: "some.key", path: path.clone() }]);
        assert!(files.parse(number).unwrap_err().starts_with(&format!("some.key {path:?}: ")));
        for (text, value) in [("\u{feff}1", Some(1)), ("1", None), ("x", None), ("2", Some(2))] {
            fs::write(&path, text).unwrap();
            assert_eq!(files.reload("number", number), value, "{text}");
        }
    }
}
