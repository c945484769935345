//! JWT keys from the spec's secret or file.

use super::files::{Files, Source, Text};
use crate::auth::JwtKeys;
use crate::config::JwtSpec;

type Parser = fn(&str) -> Result<JwtKeys, String>;

/// A public key or a key set on disk.
#[derive(Debug)]
pub(super) struct KeyFile {
    file: Files<1>,
    parser: Parser,
}

/// The keys, and the file to watch if they came from one.
pub(super) fn load(spec: &JwtSpec) -> Result<(JwtKeys, Option<KeyFile>), String> {
    let (key, path, parser): (_, _, Parser) = match (&spec.jwks_path, &spec.public_key_pem_path) {
        (Some(path), _) => ("jwt.jwksPath", path, JwtKeys::from_jwks),
        (None, Some(path)) => ("jwt.publicKeyPemPath", path, JwtKeys::from_pem),
        (None, None) => {
            let keys = JwtKeys::from_secret(spec.secret.as_ref().map_or("", |secret| secret.expose()));
            return Ok((keys.map_err(|why| format!("jwt.secret: {why}"))?, None));
        }
    };
    let file = Files::read([Source { key, path: path.clone() }]);
    Ok((file.parse(|text| parse(parser, text))?, Some(KeyFile { file, parser })))
}

impl KeyFile {
    /// The new keys, if the file has changed and is good.
    pub fn reload(&mut self) -> Option<JwtKeys> {
        self.file.reload("JWT keys", |text| parse(self.parser, text))
    }
}

fn parse(parser: Parser, [file]: [Text<'_>; 1]) -> Result<JwtKeys, String> {
    parser(file.text).map_err(|why| file.source.fault(why))
}
