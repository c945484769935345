//! `streamfence check`.

use std::fs::File;
use std::path::PathBuf;
use std::process::ExitCode;

use streamfence::config::Spec;
use streamfence::{AuthMode, ServerBuilder};

use crate::{Outcome, note, print};

/// Check a configuration file, and print it with every default filled in
#[derive(Debug, clap::Args)]
#[command(after_help = "\
The output is JSON, with secrets masked. A fault goes to standard error with its
line, its key and the fix, and the exit code is 1. No port is opened.")]
pub struct Check {
    /// The configuration, in YAML or JSON
    file: PathBuf,
}

impl Check {
    pub fn run(self) -> Outcome {
        let spec = ServerBuilder::from_file(self.file)?.spec()?;
        doubts(&spec).chain(unreadable_files(&spec)).for_each(|doubt| note(format_args!("warning: {doubt}")));
        print(serde_json::to_string_pretty(&spec)?)?;
        Ok(ExitCode::SUCCESS)
    }
}

/// What is valid, but is seldom meant.
pub fn doubts(spec: &Spec) -> impl Iterator<Item = String> {
    let unused_tokens = spec.auth_mode == AuthMode::None && !spec.static_tokens.is_empty();
    [
        (unused_tokens, "staticTokens has no effect, and every client is admitted, until authMode is TOKEN"),
        (spec.topic_policies.is_empty(), "there is no topic to subscribe to; declare one in topicPolicies"),
    ]
    .into_iter()
    .filter(|(applies, _)| *applies)
    .map(|(_, doubt)| doubt.to_owned())
}

/// These are no errors, since a file is often checked on another machine than the one that serves it.
fn unreadable_files(spec: &Spec) -> impl Iterator<Item = String> {
    let tls = spec.tls.iter().flat_map(|tls| [&tls.cert_chain_pem_path, &tls.private_key_pem_path]);
    let jwt = spec.jwt.iter().flat_map(|jwt| jwt.public_key_pem_path.iter().chain(&jwt.jwks_path));
    tls.chain(jwt).filter_map(|path| {
        let error = File::open(path).err()?;
        Some(format!("a server would not start here, since it cannot read {}: {error}", path.display()))
    })
}
