//! Finds or makes the key of an App's digests. It is kept beside each render, so it costs no Secret of its own.

use davit_model::digest::{DigestKey, is_keyed};

use super::renders;
use super::run::Run;
use crate::failure::Failure;

impl Run<'_> {
    /// Afterwards every digest in the status is keyed with the key that it returns.
    pub async fn digest_key(&mut self) -> Result<DigestKey, Failure> {
        let (client, namespace) = (&self.context.client, &self.key.namespace);
        let found = match self.memory.digest_key {
            Some(key) => Some(key),
            None => renders::load_key(client, namespace, &self.status).await?,
        };
        let key = found.map_or_else(|| self.new_key(), Ok)?;
        let (client, namespace) = (&self.context.client, &self.key.namespace);
        for plain in renders::held(&self.status).filter(|render| !is_keyed(&render.checksum)) {
            renders::add_key(client, namespace, plain, &key).await?;
        }
        key.migrate(&mut self.status);
        Ok(*self.memory.digest_key.insert(key))
    }

    fn new_key(&mut self) -> Result<DigestKey, Failure> {
        // The values are taken to be the same, as a lost key must not change what is rendered.
        self.status.taken_over.iter_mut().for_each(|taken_over| taken_over.values_digest.clear());
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).map_err(Failure::internal)?;
        Ok(DigestKey(bytes))
    }
}
