//! The usual `process_*` figures, on systems that have `/proc`.

use std::fs;

use super::Kind::{self, Counter, Gauge};

/// The unit of the times in `/proc`, whatever the kernel's own tick.
const TICKS_PER_SECOND: f64 = 100.0;

/// A name, a kind, a help text, and how to read the value.
type Figure = (&'static str, Kind, &'static str, fn() -> Option<f64>);

pub(super) const FIGURES: [Figure; 7] = [
    ("process_cpu_seconds_total", Counter, "User and system CPU time.", || {
        Some((stat(14)? + stat(15)?) / TICKS_PER_SECOND)
    }),
    ("process_resident_memory_bytes", Gauge, "Resident memory.", || resident_bytes().map(|bytes| bytes as f64)),
    ("process_virtual_memory_bytes", Gauge, "Virtual memory.", || stat(23)),
    ("process_threads", Gauge, "Threads in the process.", || stat(20)),
    ("process_open_fds", Gauge, "Open file descriptors.", || Some(fs::read_dir("/proc/self/fd").ok()?.count() as f64)),
    ("process_max_fds", Gauge, "The limit on open file descriptors.", || {
        number_after("/proc/self/limits", "Max open files")
    }),
    ("process_start_time_seconds", Gauge, "When the process started, since the Unix epoch.", || {
        Some(number_after("/proc/stat", "btime")? + stat(22)? / TICKS_PER_SECOND)
    }),
];

/// The whole process's resident memory.
pub(in crate::server) fn resident_bytes() -> Option<u64> {
    number_after("/proc/self/status", "VmRSS:").map(|kib| kib as u64 * 1024)
}

/// A field of `/proc/self/stat`, numbered as in proc(5). The second is the program's name, which can hold anything.
fn stat(field: usize) -> Option<f64> {
    read("/proc/self/stat")?.rsplit_once(')')?.1.split_whitespace().nth(field - 3)?.parse().ok()
}

fn number_after(path: &str, label: &str) -> Option<f64> {
    read(path)?.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

fn read(path: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;

    #[test]
    fn every_figure_is_read_and_plausible() {
        let [cpu, resident, virtual_, threads, open, max, start] = FIGURES.map(|(name, .., read)| read().expect(name));
        let age = UNIX_EPOCH.elapsed().unwrap().as_secs_f64() - start;
        assert!((-2.0..86_400.0).contains(&age) && cpu < 86_400.0, "started {age} s ago, used {cpu} s");
        assert!(1e6 < resident && resident < virtual_);
        assert!(threads >= 1.0 && 3.0 <= open && open <= max);
    }
}
