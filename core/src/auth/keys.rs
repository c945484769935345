//! The keys that JWTs are signed with, and the check of a signature.

use data_encoding::BASE64URL_NOPAD;
// The provider is named because the crate's process-wide default panics if a host program turns on a second one.
use jsonwebtoken::crypto::rust_crypto::DEFAULT_PROVIDER;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey};
use serde::Deserialize;

/// At least one key that can verify a signature.
#[derive(Clone, Debug)]
pub(crate) struct JwtKeys(Vec<Key>);

#[derive(Clone, Debug)]
struct Key {
    id: Option<String>,
    /// The one algorithm that a key set allows for this key.
    algorithm: Option<Algorithm>,
    material: DecodingKey,
}

const SUPPORTED: &str = "RSA, P-256, P-384 or Ed25519";

impl JwtKeys {
    pub fn from_secret(secret: &str) -> Result<JwtKeys, String> {
        let key = DecodingKey::from_secret(secret.as_bytes()).ok().and_then(Key::new);
        key.map(|key| JwtKeys(vec![key])).ok_or_else(|| "the secret is empty".into())
    }

    /// Takes a public key or a certificate.
    pub fn from_pem(pem: &str) -> Result<JwtKeys, String> {
        if pem.contains("PRIVATE KEY-----") {
            return Err("it holds a private key; `openssl pkey -pubout` gives the public one".into());
        }
        let readers = [DecodingKey::from_rsa_pem, DecodingKey::from_ec_pem, DecodingKey::from_ed_pem];
        let key = readers.iter().find_map(|read| read(pem.as_bytes()).ok()).and_then(Key::new);
        key.map(|key| JwtKeys(vec![key])).ok_or_else(|| format!("it holds no {SUPPORTED} public key in PEM form"))
    }

    /// Takes a key set. Providers publish keys for other uses in the same set, and those are passed over.
    pub fn from_jwks(json: &str) -> Result<JwtKeys, String> {
        #[derive(Deserialize)]
        struct Set {
            keys: Vec<serde_json::Value>,
        }
        // The parser's own message can quote the file, which may hold a secret.
        let set: Set = serde_json::from_str(json).map_err(|error| {
            format!("it is not JSON of the form {{\"keys\": [...]}} (line {}, column {})", error.line(), error.column())
        })?;
        let keys: Vec<Key> = set.keys.into_iter().filter_map(Key::from_jwk).collect();
        if keys.is_empty() { Err(format!("it holds no {SUPPORTED} signing key")) } else { Ok(JwtKeys(keys)) }
    }

    /// Gives the claims' JSON if one of the keys signed the token.
    pub(super) fn verify(&self, token: &str) -> Result<Vec<u8>, &'static str> {
        const MALFORMED: &str = "the token is not a JWT with a supported algorithm";
        let decode = |part: &str| BASE64URL_NOPAD.decode(part.as_bytes()).map_err(|_| MALFORMED);
        let header = jsonwebtoken::decode_header(token).ok().filter(|header| header.crit.is_none()).ok_or(MALFORMED)?;
        let (signed, signature) = token.rsplit_once('.').ok_or(MALFORMED)?;
        let (_, claims) = signed.split_once('.').ok_or(MALFORMED)?;
        let signature = decode(signature)?;

        let mut keys = self.0.iter().filter(|key| key.suits(header.alg, header.kid.as_deref())).peekable();
        keys.peek().ok_or("no key matches the token's alg and kid")?;
        let signed_by = |key: &Key| {
            (DEFAULT_PROVIDER.verifier_factory)(&header.alg, &key.material)
                .is_ok_and(|verifier| verifier.verify(signed.as_bytes(), &signature).is_ok())
        };
        if keys.any(signed_by) { decode(claims) } else { Err("the token's signature is wrong") }
    }
}

impl Key {
    fn new(material: DecodingKey) -> Option<Key> {
        let family = material.family();
        // The library panics on an Ed25519 key that is too short.
        if family == AlgorithmFamily::Ed && material.try_get_as_bytes().ok()?.len() != 32 {
            return None;
        }
        let usable = family.algorithms().iter().any(|alg| (DEFAULT_PROVIDER.verifier_factory)(alg, &material).is_ok());
        usable.then_some(Key { id: None, algorithm: None, material })
    }

    fn from_jwk(json: serde_json::Value) -> Option<Key> {
        let jwk: Jwk = serde_json::from_value(json).ok()?;
        if jwk.common.public_key_use.as_ref().is_some_and(|purpose| *purpose != PublicKeyUse::Signature) {
            return None;
        }
        let algorithm = jwk.common.key_algorithm.map(Algorithm::try_from).transpose().ok()?;
        let key = Key::new(DecodingKey::from_jwk(&jwk).ok()?)?;
        Some(Key { id: jwk.common.key_id, algorithm, ..key })
    }

    /// The key's family decides, so a public key can never serve as an HMAC secret.
    fn suits(&self, algorithm: Algorithm, id: Option<&str>) -> bool {
        self.material.family() == algorithm.family()
            && self.algorithm.is_none_or(|own| own == algorithm)
            && self.id.as_deref().zip(id).is_none_or(|(own, id)| own == id)
    }
}

#[cfg(test)]
mod tests {
    use jsonwebtoken::{EncodingKey, Header};
    use rcgen::KeyPair;
    use serde_json::json;

    use super::*;

    fn sign(algorithm: Algorithm, kid: Option<&str>, key: &EncodingKey) -> String {
        let header = Header { kid: kid.map(Into::into), ..Header::new(algorithm) };
        jsonwebtoken::encode(&header, &json!({ "sub": "alice" }), key).unwrap()
    }

    fn ec_key() -> EncodingKey {
        EncodingKey::from_ec_der(&KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap().serialize_der())
    }

    #[test]
    fn a_public_key_verifies_its_own_tokens_only() {
        let kinds = [
            (&rcgen::PKCS_ECDSA_P256_SHA256, Algorithm::ES256, EncodingKey::from_ec_der as fn(&[u8]) -> _),
            (&rcgen::PKCS_ECDSA_P384_SHA384, Algorithm::ES384, EncodingKey::from_ec_der),
            (&rcgen::PKCS_ED25519, Algorithm::EdDSA, EncodingKey::from_ed_der),
        ];
        for (kind, algorithm, read) in kinds {
            let [ours, theirs] = [(); 2].map(|()| KeyPair::generate_for(kind).unwrap());
            let keys = JwtKeys::from_pem(&ours.public_key_pem()).unwrap();
            let verify = |pair: &KeyPair| keys.verify(&sign(algorithm, None, &read(&pair.serialize_der())));
            assert_eq!(verify(&ours).unwrap(), br#"{"sub":"alice"}"#);
            assert_eq!(verify(&theirs), Err("the token's signature is wrong"));
        }
    }

    #[test]
    fn a_token_cannot_choose_a_weaker_algorithm() {
        let pair = KeyPair::generate().unwrap();
        let keys = JwtKeys::from_pem(&pair.public_key_pem()).unwrap();
        for secret in [pair.public_key_pem().as_bytes(), pair.public_key_raw()] {
            let token = sign(Algorithm::HS256, None, &EncodingKey::from_secret(secret).unwrap());
            assert_eq!(keys.verify(&token), Err("no key matches the token's alg and kid"));
        }
        let [header, claims] =
            [r#"{"alg":"none"}"#, r#"{"sub":"alice"}"#].map(|s| BASE64URL_NOPAD.encode(s.as_bytes()));
        assert!(keys.verify(&format!("{header}.{claims}.")).is_err());
    }

    #[test]
    fn a_key_set_is_searched_by_kid_and_its_other_keys_are_passed_over() {
        let [old, new, cipher] = [ec_key(), ec_key(), ec_key()];
        let jwk = |key, kid: &str, purpose: &str| {
            let mut jwk = json!(Jwk::from_encoding_key(key, Algorithm::ES256).unwrap());
            (jwk["kid"], jwk["use"]) = (kid.into(), purpose.into());
            jwk
        };
        let short = json!({ "kty": "OKP", "crv": "Ed25519", "x": "AAAA" });
        let set =
            [jwk(&old, "old", "sig"), json!({ "kty": 7 }), short, jwk(&cipher, "c", "enc"), jwk(&new, "new", "sig")];
        let keys = JwtKeys::from_jwks(&json!({ "keys": set }).to_string()).unwrap();
        let accepts = |kid, key| keys.verify(&sign(Algorithm::ES256, kid, key)).is_ok();
        assert!(accepts(Some("old"), &old) && accepts(Some("new"), &new) && accepts(None, &new));
        assert!(!accepts(Some("old"), &new) && !accepts(Some("gone"), &new) && !accepts(Some("c"), &cipher));
        assert_eq!(keys.0.len(), 2);
    }

    #[test]
    fn a_file_with_no_usable_key_says_why_and_quotes_nothing() {
        assert!(JwtKeys::from_pem(&KeyPair::generate().unwrap().serialize_pem()).unwrap_err().contains("private key"));
        assert!(JwtKeys::from_pem("hello").unwrap_err().contains("PEM"));
        assert!(JwtKeys::from_jwks(r#"{"keys":[]}"#).unwrap_err().contains("no RSA"));
        assert!(!JwtKeys::from_jwks(r#"{"keys":"s3cret"}"#).unwrap_err().contains("s3cret"));
    }
}
