//! What this process holds, where the system tells.

use std::fs;
use std::path::Path;

/// The resident memory in bytes.
pub fn resident_bytes() -> Option<u64> {
    resident_bytes_of(std::process::id())
}

/// A process's resident memory in bytes.
pub fn resident_bytes_of(process: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

/// How many descriptors are open.
pub fn descriptors() -> Option<usize> {
    fs::read_dir("/dev/fd").ok().map(Iterator::count)
}

/// Every spill segment under a directory, with its size.
pub fn spill_files(directory: &Path) -> Vec<(std::path::PathBuf, u64)> {
    let mut files = Vec::new();
    for path in fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if path.is_dir() {
            files.extend(spill_files(&path));
        } else if path.extension().is_some_and(|extension| extension == "spill") {
            files.extend(path.metadata().map(|metadata| (path, metadata.len())));
        }
    }
    files.sort();
    files
}
