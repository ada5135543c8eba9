//! Who must have signed, and what a signature says. `oci` and `helm` find the signatures.

mod formats;
mod keyless;
mod keyring;
mod keys;
mod provenance;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use davit_api::{Inputs, LocalRef, Reference, Verify};

pub(crate) use self::formats::Signature;
use self::keyless::Keyless;
use self::keyring::Keyring;
use self::keys::PublicKey;
pub(crate) use self::provenance::MAX_PROVENANCE_BYTES;
use crate::download::Checksum;
use crate::error::{Cause, one_line};
use crate::fingerprint;
use crate::settings::Settings;

const CONTROLLER_ROOT: &str = "the controller's sigstoreTrustedRoot";

/// Signers of whom one must have signed.
#[derive(Clone)]
pub(crate) struct Demand {
    /// Where the signers come from, for messages.
    pub(crate) origin: String,
    keys: Vec<PublicKey>,
    keyless: Option<Arc<Keyless>>,
    keyring: Option<Arc<Keyring>>,
}

impl Demand {
    pub(crate) fn of_controller(settings: &Settings) -> Result<Option<Self>, Cause> {
        let Settings { cosign_public_keys, cosign_identities, chart_public_keys, .. } = settings;
        let mut demand = Self { origin: String::new(), keys: Vec::new(), keyless: None, keyring: None };
        let mut names = Vec::new();
        if is_given(cosign_public_keys) {
            let keys = keys::parse([cosign_public_keys.as_bytes()]);
            let keys = keys.and_then(|keys| if keys.is_empty() { Err(no_key(keys::BEGIN)) } else { Ok(keys) });
            demand.keys = keys.map_err(invalid("the controller's cosignPublicKeys"))?;
            names.push("cosignPublicKeys");
        }
        if is_given(cosign_identities) {
            let unusable = || invalid("the controller's cosignIdentities");
            let identities = keyless::parse_identities(cosign_identities).map_err(unusable())?;
            let keyless = Keyless::new(&identities, controller_root(settings)?).map_err(unusable())?;
            demand.keyless = Some(keyless.into());
            names.push("cosignIdentities");
        }
        if is_given(chart_public_keys) {
            let keyring = Keyring::parse([chart_public_keys.as_bytes()]);
            let keyring = keyring.and_then(|keyring| keyring.ok_or_else(|| no_key(keyring::BEGIN)));
            demand.keyring = Some(keyring.map_err(invalid("the controller's chartPublicKeys"))?.into());
            names.push("chartPublicKeys");
        }
        demand.origin = format!("the controller's {}", names.join(" or "));
        Ok((!names.is_empty()).then_some(demand))
    }

    pub(crate) fn of(verify: &Verify, inputs: &Inputs, settings: &Settings) -> Result<Self, Cause> {
        let mut demand = Self { origin: String::new(), keys: Vec::new(), keyless: None, keyring: None };
        let mut names = Vec::new();
        if let Some(secret) = secret(verify.secret_ref.as_ref()) {
            let name = one_line(&secret.to_string());
            let values = Vec::from_iter(inputs.entries(&secret, "")?.into_iter().map(|(_, value)| value));
            demand.keys = keys::parse(values.iter().copied()).map_err(invalid(&name))?;
            demand.keyring = Keyring::parse(values).map_err(invalid(&name))?.map(Arc::new);
            if demand.keys.is_empty() && demand.keyring.is_none() {
                return Err(invalid(&name)(no_key(&format!("{} or {}", keys::BEGIN, keyring::BEGIN))));
            }
            names.push(name);
        }
        let own_root = secret(verify.trusted_root_secret_ref.as_ref());
        if !verify.keyless.is_empty() {
            let root = match own_root {
                Some(secret) => {
                    let entry = inputs.entries(&secret, keyless::ROOT_KEY)?;
                    let json = String::from_utf8_lossy(entry.first().map_or(&[], |(_, value)| value));
                    keyless::Root::parse(&json).map_err(invalid(&secret.to_string()))?
                }
                None => controller_root(settings)?,
            };
            demand.keyless = Some(Keyless::new(&verify.keyless, root).map_err(invalid("verify.keyless"))?.into());
            names.push("verify.keyless".into());
        } else if own_root.is_some() {
            return Err(Cause::Invalid("verify has a trustedRootSecretRef, which needs keyless".into()));
        }
        if names.is_empty() {
            return Err(Cause::Invalid("verify needs a secretRef with public keys, or keyless".into()));
        }
        Ok(Self { origin: names.join(" or "), ..demand })
    }

    /// For a demand that is kept, since its PGP keys can expire meanwhile.
    pub(crate) fn as_of_now(&self) -> Self {
        Self { keyring: self.keyring.as_ref().map(|keyring| keyring.as_of_now().into()), ..self.clone() }
    }

    /// A provenance file vouches for a chart's archive alone, so it must not count for the other layers of an image.
    pub(crate) fn for_images(&self) -> Result<Self, Cause> {
        if !self.takes_cosign() {
            return Err(Cause::Unverified(format!("{} has only PGP keys, and those sign only charts", self.origin)));
        }
        Ok(Self { keyring: None, ..self.clone() })
    }

    pub(crate) fn takes_cosign(&self) -> bool {
        !self.keys.is_empty() || self.keyless.is_some()
    }

    pub(crate) fn takes_keyless(&self) -> bool {
        self.keyless.is_some()
    }

    pub(crate) fn takes_provenance(&self) -> bool {
        self.keyring.is_some()
    }

    /// The error says why a keyless signature did not do. Of a wrong key there is nothing to say.
    pub(crate) fn check(&self, signature: &Signature) -> Result<(), Option<String>> {
        if self.keys.iter().any(|key| key.verifies(&signature.message, &signature.bytes)) {
            return Ok(());
        }
        let (keyless, evidence) = self.keyless.as_ref().zip(signature.evidence.as_ref()).ok_or(None)?;
        let checked = evidence.as_ref().map_err(Clone::clone).and_then(|evidence| keyless.check(evidence));
        checked.map_err(|why| Some(one_line(&why)))
    }

    /// Whether `file` is a provenance file, by one of these signers, of the chart archive with this checksum.
    pub(crate) fn check_provenance(&self, file: &[u8], archive: &Checksum) -> Result<(), String> {
        let keyring = self.keyring.as_ref().ok_or("needs a PGP key")?;
        provenance::check(file, archive, keyring).map_err(|why| one_line(&why))
    }

    /// All that a verdict depends on.
    fn identity(&self) -> [u8; 32] {
        let (keyless, keyring) = (self.keyless.as_ref().map(|it| it.id), self.keyring.as_ref().map(|it| it.id()));
        fingerprint((&self.origin, &self.keys, keyless, keyring))
    }
}

impl PartialEq for Demand {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Demand {}

impl Hash for Demand {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

fn controller_root(settings: &Settings) -> Result<keyless::Root, Cause> {
    let own = Some(settings.sigstore_trusted_root.as_str()).filter(|json| is_given(json));
    keyless::Root::parse(own.unwrap_or(keyless::PUBLIC_ROOT)).map_err(invalid(CONTROLLER_ROOT))
}

fn secret(reference: Option<&LocalRef>) -> Option<Reference> {
    reference.map(|secret| secret.name.clone()).filter(|name| !name.is_empty()).map(Reference::Secret)
}

fn is_given(text: &str) -> bool {
    !davit_yaml::without_bom(text).trim().is_empty()
}

fn no_key(start: &str) -> String {
    format!("no public key found; one starts with {start}")
}

fn invalid(origin: &str) -> impl FnOnce(String) -> Cause {
    move |why| Cause::Invalid(one_line(&format!("{origin}: {why}")))
}
