//! From a token to a verdict.

use std::collections::HashMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use subtle::ConstantTimeEq;

use super::{Identity, JwtKeys};
use crate::config::Spec;
use crate::model::Time;

/// No longer token is looked at, which bounds the time that a check takes on the loop.
const MAX_TOKEN: usize = 16 << 10;

/// The tokens that a server can judge by itself.
#[derive(Debug)]
pub(crate) struct Tokens {
    listed: HashMap<StaticToken, Arc<str>>,
    keys: Option<JwtKeys>,
    #[cfg(feature = "jwt")]
    expected: super::claims::Expected,
}

/// What a token is worth. No reason holds any part of the token.
#[derive(Debug)]
#[cfg_attr(not(feature = "jwt"), allow(dead_code))]
pub(crate) enum Verdict {
    /// One of `staticTokens`.
    Listed(Identity),
    /// A JWT that is correctly signed and valid now.
    Signed(Identity),
    /// Correctly signed, but past its `exp`.
    Expired,
    /// Correctly signed, but not meant for this server or not yet valid.
    Unfit(String),
    /// Nothing here vouches for it, though the application's validator still may.
    Unknown(String),
}

impl Tokens {
    /// JWTs are unknown until [`set_keys`](Self::set_keys) is called.
    pub fn new(spec: &Spec) -> Tokens {
        let listed =
            spec.static_tokens.iter().map(|(name, token)| (StaticToken(token.expose().into()), (**name).into()));
        Tokens {
            listed: listed.collect(),
            keys: None,
            #[cfg(feature = "jwt")]
            expected: super::claims::Expected::new(spec.jwt.as_ref()),
        }
    }

    pub fn set_keys(&mut self, keys: JwtKeys) {
        self.keys = Some(keys);
    }

    #[cfg_attr(not(feature = "jwt"), allow(unused_variables))]
    pub fn check(&self, token: &str, now: Time) -> Verdict {
        if token.is_empty() || token.len() > MAX_TOKEN {
            return Verdict::Unknown(format!("a token must have from 1 to {MAX_TOKEN} bytes"));
        }
        if let Some(principal) = self.listed.get(&StaticToken(token.into())) {
            return Verdict::Listed(Identity::named(principal.clone()));
        }
        match &self.keys {
            #[cfg(feature = "jwt")]
            Some(keys) if token.split('.').count() == 3 => match keys.verify(token) {
                Ok(claims) => self.expected.judge(&claims, now),
                Err(why) => Verdict::Unknown(why.into()),
            },
            _ => Verdict::Unknown("the token is not known".into()),
        }
    }
}

/// Found by a randomly keyed hash and compared in constant time, so the time of a look-up does not tell how near a guess
/// came, and does not grow with the number of tokens.
struct StaticToken(Box<str>);

impl PartialEq for StaticToken {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_bytes().ct_eq(other.0.as_bytes()).into()
    }
}

impl Eq for StaticToken {}

impl Hash for StaticToken {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl fmt::Debug for StaticToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_static_token_names_its_principal() {
        let static_tokens = [("alice".into(), "s3cret-a".into()), ("blank".into(), "".into())].into();
        let tokens = Tokens::new(&Spec { static_tokens, ..Spec::default() });
        assert!(matches!(tokens.check("s3cret-a", Time(0)), Verdict::Listed(who) if &*who.principal == "alice"));
        for wrong in ["", "s3cret", "s3cret-aa", "S3CRET-A", "alice", "s3cret.s3cret.s3cret"] {
            assert!(
                matches!(tokens.check(wrong, Time(0)), Verdict::Unknown(why) if !why.contains("s3cret")),
                "{wrong}"
            );
        }
        assert!(!format!("{tokens:?}").contains("s3cret"));
    }
}
