//! What a start makes of the files that it finds.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::support::{DURABLE, Home, NS, consume, expect, message, send, wait_for_backlogs};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/durable-v1");
const FILES: [&str; 2] = ["catalog", "00000001.log"];

fn home(directory: &Path) -> Home {
    Home(format!("durablePath: {directory:?}"))
}

fn policy() -> String {
    format!("topic: \"*\", {DURABLE}")
}

fn copy_of_fixture() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    for name in FILES {
        fs::copy(Path::new(FIXTURE).join(name), directory.path().join(name)).unwrap();
    }
    directory
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

#[test]
fn the_first_format_is_still_read() {
    let directory = copy_of_fixture();
    let server = home(directory.path()).start(&[&policy()]);
    wait_for_backlogs(&server, &[("b", 6), ("a", 3)]);
    expect(&mut consume(server.local_addr(), "jobs", "a"), [1, 3, 4]);
    expect(&mut consume(server.local_addr(), "jobs", "b"), 0..6);
}

/// The fixture is the files as a crash at the end of this test would leave them, so its consumers never expire.
#[test]
fn a_new_directory_has_the_format_of_the_fixture() {
    let temporary = tempfile::tempdir().unwrap();
    let directory = temporary.path().join("new/data");
    let server = home(&directory).start(&[&policy()]);
    let [mut a, b] = ["a", "b"].map(|name| consume(server.local_addr(), "jobs", name));
    send(&server, "jobs", 0..5);
    server.publish_to(NS, b.id(), "jobs", &5).unwrap();
    expect(&mut a, [0]);
    message(&mut a);
    expect(&mut a, [2]);
    wait_for_backlogs(&server, &[("b", 6), ("a", 3)]);
    let copy = std::env::var_os("STREAMFENCE_NEW_FIXTURE");
    for name in FILES {
        let bytes = fs::read(directory.join(name)).unwrap();
        copy.iter().for_each(|copy| fs::write(Path::new(copy).join(name), &bytes).unwrap());
        assert_eq!(bytes[..12], fs::read(Path::new(FIXTURE).join(name)).unwrap()[..12]);
    }
}

#[test]
fn a_torn_tail_is_cut_off() {
    let directory = copy_of_fixture();
    for name in FILES {
        edit(&directory.path().join(name), |bytes| bytes.extend([200, 0, 0, 0, 1, 2, 3, 4, 1, 9, 9]));
    }
    send(&home(directory.path()).start(&[&policy()]), "jobs", 6..7);
    let server = home(directory.path()).start(&[&policy()]);
    expect(&mut consume(server.local_addr(), "jobs", "b"), 0..7);
}

#[test]
fn damage_or_a_newer_format_stops_the_start_and_changes_nothing() {
    for (name, offset, complaint) in [
        ("00000001.log", 100, "is damaged at byte"),
        ("catalog", 70, "is damaged at byte"),
        ("00000001.log", 9, "newer than"),
    ] {
        let directory = copy_of_fixture();
        let path = directory.path().join(name);
        edit(&path, |bytes| bytes[offset] ^= 1);
        let before = fs::read(&path).unwrap();
        let error = home(directory.path()).builder(&[&policy()]).start().unwrap_err().to_string();
        assert!(error.contains(path.to_str().unwrap()) && error.contains(complaint), "{error}");
        assert_eq!(fs::read(&path).unwrap(), before);
    }
}

#[test]
fn a_topic_that_is_not_declared_for_a_while_keeps_its_messages() {
    let directory = copy_of_fixture();
    let server = home(directory.path()).start(&[&format!("topic: other, {DURABLE}, maxSpillBytes: 30000")]);
    let mut client = consume(server.local_addr(), "other", "c");
    for round in 0..10 {
        send(&server, "other", round * 100..round * 100 + 100);
        expect(&mut client, round * 100..round * 100 + 100);
    }
    drop(server);
    let server = home(directory.path()).start(&[&policy()]);
    expect(&mut consume(server.local_addr(), "jobs", "b"), 0..6);
}

#[test]
fn two_servers_never_share_a_directory() {
    let directory = tempfile::tempdir().unwrap();
    let _first = home(directory.path()).start(&[&policy()]);
    let error = home(directory.path()).builder(&[&policy()]).start().unwrap_err().to_string();
    assert!(error.contains("another server is using") && error.contains("durablePath"), "{error}");
}
