//! cosign signatures made with a key: who must have signed, and what a signature says. `oci` finds them.

mod formats;
mod keys;

use davit_api::{Inputs, Reference, Verify};

pub(crate) use self::formats::Signature;
use self::keys::PublicKey;
use crate::error::{Cause, one_line};

/// Keys of which one must have signed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Demand {
    /// Where the keys come from, for messages.
    pub(crate) origin: String,
    keys: Vec<PublicKey>,
}

impl Demand {
    pub(crate) fn of_controller(pem: &str) -> Result<Option<Self>, Cause> {
        let given = !davit_yaml::without_bom(pem).trim().is_empty();
        given.then(|| Self::new("the controller's cosignPublicKeys".into(), [pem.as_bytes()])).transpose()
    }

    pub(crate) fn of(verify: &Verify, inputs: &Inputs) -> Result<Self, Cause> {
        let secret = verify.secret_ref.as_ref().filter(|secret| !secret.name.is_empty());
        let secret = secret.ok_or_else(|| Cause::Invalid("verify needs a secretRef with public keys".into()))?;
        let reference = Reference::Secret(secret.name.clone());
        let values = inputs.entries(&reference, "")?.into_iter().map(|(_, value)| value);
        Self::new(one_line(&reference.to_string()), values)
    }

    fn new<'a>(origin: String, texts: impl IntoIterator<Item = &'a [u8]>) -> Result<Self, Cause> {
        let keys = keys::parse(texts).map_err(|why| Cause::Invalid(format!("{origin}: {why}")))?;
        Ok(Self { origin, keys })
    }

    pub(crate) fn is_met_by(&self, signature: &Signature) -> bool {
        self.keys.iter().any(|key| key.verifies(&signature.message, &signature.bytes))
    }
}
