//! Ed25519 signatures over a manifest's exact bytes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ed25519_dalek::pkcs8::DecodePublicKey;
use ed25519_dalek::{Signature, VerifyingKey};

/// Trusted keys come only from this variable, as a file in the repository could be replaced with the manifest.
pub(crate) const TRUSTED_KEYS: &str = "ASSESS_TRUSTED_KEYS";

/// `signature` is base64, and `keys` any number of PEM public keys.
pub(crate) fn verify(bytes: &[u8], signature: &str, keys: &str) -> Result<(), String> {
    let signature = decode(signature)
        .and_then(|raw| Signature::from_slice(&raw).ok())
        .ok_or("it is not an Ed25519 signature in base64; pipe `openssl pkeyutl -sign -rawin` to `base64`")?;
    if trusted(keys)?.iter().any(|key| key.verify_strict(bytes, &signature).is_ok()) {
        return Ok(());
    }
    Err(format!(
        "the signature does not verify: the manifest has changed, or its signer is not in {TRUSTED_KEYS}; \
         sign it again with a trusted key"
    ))
}

/// No message quotes the text: a private key may have been put there by mistake.
fn trusted(keys: &str) -> Result<Vec<VerifyingKey>, String> {
    let read = |(index, block): (usize, &str)| {
        let body = block.strip_prefix("PUBLIC KEY-----").and_then(|rest| rest.split_once("-----END"));
        body.and_then(|(body, _)| VerifyingKey::from_public_key_der(&decode(body)?).ok()).ok_or_else(|| {
            let number = index + 1;
            format!("key {number} of {TRUSTED_KEYS} is not an Ed25519 public key; use `openssl pkey -pubout`")
        })
    };
    let keys: Vec<_> = keys.split("-----BEGIN ").skip(1).enumerate().map(read).collect::<Result<_, _>>()?;
    if keys.is_empty() {
        return Err(format!(
            "no key is trusted; set {TRUSTED_KEYS} to the text of the signers' PEM public keys"
        ));
    }
    Ok(keys)
}

/// Ignores white space, because CI systems rewrap and indent the values of variables.
fn decode(base64: &str) -> Option<Vec<u8>> {
    STANDARD.decode(base64.split_whitespace().collect::<String>()).ok()
}
