//! The `sops` step. No error here quotes a key or a decrypted value.

mod cipher;
mod data_key;
mod file;
mod keys;
mod services;
mod shamir;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use davit_api::{SopsKeys, SopsStep};
use davit_fetch::{File, TreeBuilder, clean_path};
use futures::{StreamExt, TryStreamExt, stream};

use self::cipher::Cipher;
use self::data_key::DataKey;
use self::keys::Keys;
use self::services::Services;
use crate::budget::Budget;
use crate::chain::{StepData, Tools};
use crate::input_digest::input_fields;
use crate::paths::{self, Selection};
use crate::values::Sources;
use crate::{Error, ErrorKind, Limits};

const PARALLEL_FILES: usize = 4;
const SERVICES_TIME_LIMIT: Duration = Duration::from_secs(120);

pub(crate) struct Step {
    paths: Vec<String>,
    /// Each key of the Secret, with its name for messages.
    age: Vec<(String, File)>,
    pgp: Vec<(String, File)>,
}

input_fields!(Step: paths, age, pgp);

impl Step {
    pub(crate) fn new(SopsStep { pgp, age, paths }: &SopsStep, sources: &mut Sources<'_>) -> Result<Self, Error> {
        let unset = || Error::invalid("set age.privateKeysSecretRef or pgp.privateKeysSecretRef");
        let mut read = |keys: &Option<SopsKeys>| match keys {
            Some(keys) => sources.secret(&keys.private_keys_secret_ref.as_ref().ok_or_else(unset)?.name),
            None => Ok(Vec::new()),
        };
        Ok(Self { paths: paths.clone(), age: read(age)?, pgp: read(pgp)? })
    }

    /// No worker is held while a key service is waited for.
    pub(crate) async fn run(self, state: StepData, tools: &Tools) -> Result<StepData, Error> {
        let limits = tools.limits.clone();
        let (keys, state) = tools.workers.run(move || Ok((self.data_keys(&state, &limits)?, state))).await?;
        let ciphers = Box::pin(complete(keys, Services::new(&tools.fetcher, tools.account.as_ref()))).await?;
        let limits = tools.limits.clone();
        tools.workers.run(move || decrypt(state, ciphers, &limits)).await
    }

    /// By the path of each file to decrypt.
    fn data_keys(&self, state: &StepData, limits: &Limits) -> Result<Vec<(String, DataKey)>, Error> {
        if state.stream.is_some() {
            return Err(Error::invalid("this step decrypts fetched files, so it must come before the other kinds"));
        }
        let keys = Keys::read(&self.age, &self.pgp, Instant::now(), limits.time)?;
        let (selected, mut budget) = (self.selected(state)?, Budget::new(limits));
        let read = |(path, file): (&str, &File)| match file::data_key(file.content(), &keys, &mut budget) {
            Ok(key) => Ok((path.to_owned(), key)),
            Err(error) => Err(error.within(path.escape_debug())),
        };
        state.files.files_under("").filter(|(path, _)| selected.contains(*path)).map(read).collect()
    }

    fn selected(&self, state: &StepData) -> Result<BTreeSet<String>, Error> {
        let mut selected = BTreeSet::new();
        for path in paths::or_default(&self.paths, None) {
            let clean = clean_path(path).unwrap_or_default();
            match paths::select(path, &state.files, None)? {
                Selection::Directory(files) => {
                    let prefix = if clean.is_empty() { clean } else { clean + "/" };
                    let encrypted = files.iter().filter(|(name, _)| decrypted_name(name).is_some());
                    selected.extend(encrypted.map(|(name, _)| format!("{prefix}{name}")));
                }
                _ if decrypted_name(&clean).is_some() => selected.extend([clean]),
                _ => return Err(Error::invalid(format!("path {path:?} is not named *.sops.yml or *.sops.yaml"))),
            }
        }
        Ok(selected)
    }
}

async fn complete(keys: Vec<(String, DataKey)>, services: Services<'_>) -> Result<BTreeMap<String, Cipher>, Error> {
    let services = &services;
    let ciphers = stream::iter(keys).map(|(path, key)| async move {
        let cipher = key.into_cipher(services).await.map_err(|error| error.within(path.escape_debug()))?;
        Ok((path, cipher))
    });
    let late = format!("the key services took longer than the limit of {SERVICES_TIME_LIMIT:?}");
    let all = tokio::time::timeout(SERVICES_TIME_LIMIT, ciphers.buffered(PARALLEL_FILES).try_collect()).await;
    all.unwrap_or(Err(Error::new(ErrorKind::KeyService, late)))
}

fn decrypt(mut state: StepData, mut ciphers: BTreeMap<String, Cipher>, limits: &Limits) -> Result<StepData, Error> {
    let (mut budget, mut tree, mut decrypted) = (Budget::new(limits), TreeBuilder::default(), Vec::new());
    for (path, file) in state.files.files_under("") {
        match decrypted_name(path).zip(ciphers.remove(path)) {
            Some((name, cipher)) => {
                let text = file::decrypt(file.content(), cipher, &mut budget);
                decrypted.push((name, File::secret(text.map_err(|error| error.within(path.escape_debug()))?)));
            }
            None => tree.add_file(path.to_owned(), file.clone()),
        }
    }
    if decrypted.is_empty() {
        state.log("sops: no file is named *.sops.yml or *.sops.yaml");
    }
    decrypted.into_iter().for_each(|(name, file)| tree.add_file(name, file));
    state.files = tree.build();
    Ok(state)
}

/// A file named just `.sops.yaml` is the configuration of sops itself.
fn decrypted_name(path: &str) -> Option<String> {
    let (stem, extension) = path.rsplit_once(".sops.")?;
    (matches!(extension, "yml" | "yaml") && !stem.is_empty() && !stem.ends_with('/'))
        .then(|| format!("{stem}.{extension}"))
}
