//! Rules for tokens, origins and proxies. A setting that looks like protection and gives none is an error.

use std::collections::BTreeMap;

use super::{Checked, names, require};
use crate::config::values::MASK;
use crate::config::{AuthMode, Cidr, ConfigError, JwtSpec, PRINCIPAL, Secret, Spec, TopicPolicy, child, namespace_key};

pub(super) fn check(spec: &Spec, has_validator: bool) -> Checked {
    mode(spec, has_validator)?;
    tokens(spec)?;
    spec.jwt.iter().try_for_each(jwt)?;
    for (index, text) in spec.origin.iter().enumerate() {
        require!(
            is_origin(text),
            format!("origin[{index}]"),
            "{text:?} is not an origin; write a scheme and a host such as https://app.example.com, or \"*\" for all"
        );
    }
    for (index, text) in spec.trusted_proxies.iter().enumerate() {
        let refuse = |why| ConfigError::new(format!("trustedProxies[{index}]"), format!("{text:?} {why}"));
        text.parse::<Cidr>().map_err(refuse)?;
    }
    Ok(())
}

/// The access rules of the policy under the key `section`.
pub(super) fn policy(spec: &Spec, policy: &TopicPolicy, section: &str) -> Checked {
    auth_required(spec, policy.auth_required, section)?;
    let private = policy.topics.iter().any(|topic| topic.ends_with(PRINCIPAL));
    let fix = if spec.auth_mode == AuthMode::Token { "set authRequired: true here" } else { "set authMode: TOKEN" };
    for (key, used, what) in [
        ("topics", private, "a {principal} topic"),
        ("subscribers", policy.subscribers.is_some(), "this list"),
        ("publishers", policy.publishers.is_some(), "this list"),
    ] {
        require!(
            !used || spec.protects_topic(policy),
            child(section, key),
            "{what} needs to know who a client is, and no token is asked for; {fix}"
        );
    }
    for (key, list) in [("subscribers", &policy.subscribers), ("publishers", &policy.publishers)] {
        for (index, principal) in list.iter().flatten().enumerate() {
            let key = format!("{section}.{key}[{index}]");
            names::any(&key, principal)?;
            require!(principal != "*", key, "\"*\" is no wildcard here; remove the list to admit every principal");
        }
    }
    Ok(())
}

fn mode(spec: &Spec, has_validator: bool) -> Checked {
    if spec.auth_mode == AuthMode::Token {
        require!(
            has_validator || spec.jwt.is_some() || !spec.static_tokens.is_empty(),
            "authMode",
            "TOKEN has no way to check a token; add staticTokens or jwt, or a token validator in code"
        );
    } else {
        require!(spec.jwt.is_none(), "jwt", "no client would be asked for a token; set authMode: TOKEN");
        require!(!has_validator, "authMode", "under NONE the token validator would never be asked; set it to TOKEN");
    }
    spec.namespaces
        .iter()
        .try_for_each(|(path, namespace)| auth_required(spec, namespace.auth_required, &namespace_key(path)))
}

fn auth_required(spec: &Spec, written: Option<bool>, section: &str) -> Checked {
    require!(
        written != Some(true) || spec.auth_mode == AuthMode::Token,
        child(section, "authRequired"),
        "no token is checked under authMode NONE; set authMode: TOKEN"
    );
    Ok(())
}

fn tokens(spec: &Spec) -> Checked {
    spec.static_tokens.keys().try_for_each(|principal| names::any("staticTokens", principal))?;
    let clients = spec.static_tokens.iter().map(|(principal, token)| (child("staticTokens", principal), token));
    let mut keys = BTreeMap::new();
    for (key, token) in clients.chain(spec.management_token.iter().map(|token| ("managementToken".into(), token))) {
        secret(&key, token)?;
        let token = token.expose();
        require!(
            token.trim() == token && !token.contains(char::is_control),
            key,
            "has a line break, or a space at one end, which no header can carry; remove it"
        );
        if let Some(first) = keys.insert(token, key.clone()) {
            return Err(ConfigError::new(key, format!("is the same token as {first}; give each its own")));
        }
    }
    Ok(())
}

fn jwt(jwt: &JwtSpec) -> Checked {
    let sources = [jwt.secret.is_some(), jwt.public_key_pem_path.is_some(), jwt.jwks_path.is_some()];
    require!(
        sources.into_iter().filter(|given| *given).count() == 1,
        "jwt",
        "needs exactly one of secret, publicKeyPemPath and jwksPath"
    );
    for (key, claim) in [("jwt.issuer", &jwt.issuer), ("jwt.audience", &jwt.audience)] {
        require!(claim.as_deref() != Some(""), key, "is empty; give a value, or remove the key");
    }
    jwt.secret.iter().try_for_each(|text| secret("jwt.secret", text))
}

fn secret(key: &str, text: &Secret) -> Checked {
    require!(!text.expose().is_empty(), key, "is empty; give a secret that is hard to guess");
    require!(text.expose() != MASK, key, "is the mask that stands for a secret in output; put the secret back");
    Ok(())
}

fn is_origin(text: &str) -> bool {
    let made_of = |part: &str, others: &str| {
        !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
    };
    matches!(text, "*" | "null")
        || text.split_once("://").is_some_and(|(scheme, host)| made_of(scheme, "+-.") && made_of(host, "-._:[]"))
}
