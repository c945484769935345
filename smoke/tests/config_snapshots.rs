//! What the `streamfence` command tells people: its help, and its verdict on configuration files.

use std::fs;

use streamfence_smoke::streamfence;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/config");

/// A command as it looks in a terminal.
fn transcript(arguments: &[&str]) -> String {
    let output = streamfence().current_dir(FIXTURES).args(arguments).output().unwrap();
    let text = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
    format!("$ streamfence {}\n{text}[exit {}]\n", arguments.join(" "), output.status.code().unwrap())
}

#[test]
fn help() {
    let commands = ["serve", "check", "publish", "tail"].map(|command| transcript(&[command, "--help"]));
    insta::assert_snapshot!(transcript(&["--help"]) + "\n" + &commands.join("\n"));
}

#[test]
fn wrong_command_lines() {
    let lines: [&[&str]; 6] = [
        &["server"],
        &["serve", "--management-port", "any"],
        &["check"],
        &["publish", "/feed", "news", "hello"],
        &["publish", "/feed", "news", "1", "--url", "ws://127.0.0.1:9093"],
        &["tail", "http://127.0.0.1:9092/feed"],
    ];
    insta::assert_snapshot!(lines.map(transcript).join("\n"));
}

#[test]
fn bad_files() {
    let files = fs::read_dir(format!("{FIXTURES}/bad")).unwrap();
    let mut names: Vec<_> = files.map(|file| format!("bad/{}", file.unwrap().file_name().display())).collect();
    names.sort();
    let page = |name: &String| {
        let text = fs::read_to_string(format!("{FIXTURES}/{name}")).unwrap();
        let numbered: String =
            (1..).zip(text.lines()).map(|(number, line)| format!("{number:>3} | {line}\n")).collect();
        numbered + &transcript(&["check", name])
    };
    insta::assert_snapshot!(names.iter().map(page).collect::<Vec<_>>().join("\n"));
}

#[test]
fn a_good_file() {
    insta::assert_snapshot!(transcript(&["check", "from-java.yaml"]));
}
