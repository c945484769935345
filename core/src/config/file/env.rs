//! `${NAME}` in a file's strings.

use std::env::{self, VarError};

/// Replaces each `${NAME}` or `${NAME:-default}` from the environment, and `$${` by `${`. What a variable holds is
/// never expanded again.
pub(super) fn expand(text: &str) -> Result<String, String> {
    expand_with(text, |name| env::var(name))
}

fn expand_with(mut text: &str, lookup: impl Fn(&str) -> Result<String, VarError>) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        expanded += before;
        if before.ends_with('$') {
            expanded.push('{');
            text = rest;
            continue;
        }
        // Text that is no reference may be part of a secret, so the error does not show it.
        let malformed = || "\"${\" must start a reference such as ${NAME}; write \"$${\" to mean the characters";
        let (reference, after) = rest.split_once('}').ok_or_else(malformed)?;
        let (name, default) = reference.split_once(":-").map_or((reference, None), |(name, text)| (name, Some(text)));
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(malformed().into());
        }
        match (lookup(name), default) {
            (Ok(value), _) if !value.is_empty() || default.is_none() => expanded += &value,
            (Err(VarError::NotUnicode(_)), _) => return Err(format!("the environment variable {name} is not UTF-8")),
            (_, Some(default)) => expanded += default,
            (_, None) => return Err(format!("the environment variable {name} is not set; set it")),
        }
        text = after;
    }
    Ok(expanded + text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(text: &str) -> Result<String, String> {
        expand_with(text, |name| match name {
            "HOST" => Ok("db".into()),
            "EMPTY" => Ok(String::new()),
            "TRICKY" => Ok("${HOST}$".into()),
            _ => Err(VarError::NotPresent),
        })
    }

    #[test]
    fn references_are_replaced_once() {
        for (text, expected) in [
            ("redis://${HOST}:${PORT:-6379}/", "redis://db:6379/"),
            ("${EMPTY}|${EMPTY:-x}|${HOST:-x}", "|x|db"),
            ("${TRICKY}${HOST}", "${HOST}$db"),
            ("$${HOST} $HOST $$ cmd.{principal}", "${HOST} $HOST $$ cmd.{principal}"),
        ] {
            assert_eq!(expand(text).unwrap(), expected);
        }
    }

    #[test]
    fn only_a_proper_name_is_shown_in_an_error() {
        assert!(expand("${MISSING}").unwrap_err().contains("MISSING is not set"));
        for text in ["a${hunter2", "a${hunter2!}", "${}"] {
            assert!(!expand(text).unwrap_err().contains("hunter2"));
        }
    }
}
