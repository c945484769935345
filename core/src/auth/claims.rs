//! What a correctly signed JWT must say.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use super::{Identity, Verdict};
use crate::config::JwtSpec;
use crate::model::{MAX_NAME, Time};

/// Issuers set `nbf` to their own present, and their clock may be ahead of ours.
const CLOCK_SKEW: Duration = Duration::from_secs(5);

/// The `iss` and `aud` that tokens must carry, where the spec names them.
#[derive(Debug)]
pub(super) struct Expected {
    issuer: Option<String>,
    audience: Option<String>,
}

type Claims = Map<String, Value>;

impl Expected {
    pub fn new(jwt: Option<&JwtSpec>) -> Expected {
        Expected { issuer: jwt.and_then(|jwt| jwt.issuer.clone()), audience: jwt.and_then(|jwt| jwt.audience.clone()) }
    }

    pub fn judge(&self, claims: &[u8], now: Time) -> Verdict {
        match self.identity(claims, now) {
            Ok(identity) if identity.expires.is_some_and(|expires| expires <= now) => Verdict::Expired,
            Ok(identity) => Verdict::Signed(identity),
            Err(why) => Verdict::Unfit(why),
        }
    }

    fn identity(&self, claims: &[u8], now: Time) -> Result<Identity, String> {
        let mut claims: Claims = serde_json::from_slice(claims).map_err(|_| "the token's claims are not an object")?;
        claims.retain(|_, value| !value.is_null());
        for (claim, key, expected) in [("iss", "issuer", &self.issuer), ("aud", "audience", &self.audience)] {
            if expected.as_deref().is_some_and(|expected| !names(claims.get(claim), expected)) {
                return Err(format!("the token's {claim} does not match jwt.{key}"));
            }
        }
        if time(&claims, "nbf")?.is_some_and(|start| start > now.after(CLOCK_SKEW)) {
            return Err("the token's nbf is in the future".into());
        }
        let principal = match claims.remove("sub") {
            Some(Value::String(name)) if (1..=MAX_NAME).contains(&name.len()) => name,
            Some(Value::Number(id)) if !id.is_f64() => id.to_string(),
            _ => return Err(format!("the token needs a sub of 1 to {MAX_NAME} bytes")),
        };
        let topics = claims.remove("topics").map(serde_json::from_value).transpose();
        let topics = topics.map_err(|_| "the token's topics must map each namespace to a list of topics")?;
        Ok(Identity { principal: principal.into(), expires: time(&claims, "exp")?, topics: topics.map(Arc::new) })
    }
}

/// Whether a claim is this text or a list that holds it.
fn names(claim: Option<&Value>, expected: &str) -> bool {
    match claim {
        Some(Value::Array(list)) => list.iter().any(|name| name == expected),
        one => one.is_some_and(|name| name == expected),
    }
}

fn time(claims: &Claims, name: &str) -> Result<Option<Time>, String> {
    let seconds = |value: &Value| value.as_f64().ok_or_else(|| format!("the token's {name} is not a number"));
    Ok(claims.get(name).map(seconds).transpose()?.map(|seconds| Time((seconds * 1e6) as u64)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Judges, at second 1000, a valid token with one claim changed.
    fn judge(claim: &str, value: Value) -> Verdict {
        let mut claims = json!({ "sub": "alice", "iss": "login", "aud": "feed", "exp": 1001 });
        claims[claim] = value;
        let expected = Expected { issuer: Some("login".into()), audience: Some("feed".into()) };
        expected.judge(claims.to_string().as_bytes(), Time(1_000_000_000))
    }

    fn signed(claim: &str, value: Value) -> Identity {
        match judge(claim, value) {
            Verdict::Signed(identity) => identity,
            other => panic!("{claim}: {other:?}"),
        }
    }

    #[test]
    fn a_token_is_good_until_exp() {
        assert_eq!(signed("exp", json!(1000.5)).expires, Some(Time(1_000_500_000)));
        assert_eq!(signed("exp", json!(1e300)).expires, Some(Time(u64::MAX)));
        assert_eq!(signed("exp", Value::Null).expires, None);
        for past in [1000, 0, -1] {
            assert!(matches!(judge("exp", json!(past)), Verdict::Expired));
        }
    }

    #[test]
    fn claims_are_taken_in_the_forms_that_issuers_write() {
        assert_eq!(&*signed("aud", json!(["other", "feed"])).principal, "alice");
        assert_eq!(&*signed("nbf", json!(1003)).principal, "alice");
        assert_eq!(&*signed("sub", json!(42)).principal, "42");
        assert!(!signed("topics", json!({ "/feed": ["a"] })).may_enter("/admin"));
    }

    #[test]
    fn a_wrong_claim_is_named() {
        let wrong = [
            ("iss", json!("other")),
            ("iss", Value::Null),
            ("aud", json!(["other"])),
            ("aud", Value::Null),
            ("nbf", json!(1060)),
            ("exp", json!("1")),
            ("sub", json!("")),
            ("sub", json!("x".repeat(256))),
            ("sub", Value::Null),
            ("topics", json!(["prices.*"])),
        ];
        for (claim, value) in wrong {
            assert!(matches!(judge(claim, value), Verdict::Unfit(why) if why.contains(claim)), "{claim}");
        }
    }
}
