//! What all pages share.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use davit_client::{Right, Session, is_name};
use tokio::sync::watch;

use crate::board::Board;
use crate::{Options, Problem};

pub(crate) const READ_ONLY: &str = "davit ui was started with --read-only.";
/// Each costs four watches.
const MAX_NAMESPACES: usize = 32;

#[derive(Clone)]
pub(crate) struct Ui(Arc<Shared>);

pub(crate) struct Shared {
    pub options: Options,
    pub token: String,
    /// It is replaced once the connection is lost.
    pub home: watch::Sender<Session>,
    pub board: watch::Sender<Board>,
    /// Those that are watched for a user who may not watch the whole cluster.
    pub namespaces: watch::Sender<BTreeSet<String>>,
    pub stop: watch::Sender<bool>,
}

impl Deref for Ui {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Ui {
    pub fn new(session: Session, options: Options, token: String) -> Self {
        Self(Arc::new(Shared {
            options,
            token,
            namespaces: watch::Sender::new([session.namespace.clone()].into()),
            home: watch::Sender::new(session),
            board: watch::Sender::default(),
            stop: watch::Sender::new(false),
        }))
    }

    /// From then on, the namespace is watched too.
    pub fn session(&self, namespace: &str) -> Result<Session, Problem> {
        if !is_name(namespace) {
            return Err(Problem::not_found(format!("{namespace:?} is not the name of a namespace.")));
        }
        let session = self.home.borrow().clone();
        let sees_all = self.board.borrow().sees_whole_cluster();
        self.namespaces.send_if_modified(|watched| {
            if sees_all || watched.contains(namespace) {
                return false;
            }
            let spare = watched.iter().find(|it| **it != session.namespace).cloned();
            if let Some(spare) = spare.filter(|_| watched.len() >= MAX_NAMESPACES) {
                watched.remove(&spare);
            }
            watched.insert(namespace.to_owned())
        });
        Ok(session.within(namespace))
    }

    /// Why an action that takes these rights is not on offer. Where the cluster does not tell, trying it will.
    pub async fn refusal(&self, session: &Session, rights: &[Right]) -> Option<String> {
        if self.options.read_only {
            return Some(READ_ONLY.to_owned());
        }
        let answers = futures::future::join_all(rights.iter().map(|right| session.may(right))).await;
        let (lacking, _) = rights.iter().zip(answers).find(|(_, answer)| matches!(answer, Ok(false)))?;
        Some(format!("You may not {lacking}."))
    }

    /// A `davit` command for the same cluster, to paste into a shell.
    pub fn command(&self, namespace: &str, words: &[&str]) -> String {
        let flags = self.options.cluster_flags.iter().map(String::as_str);
        let words = ["davit"].into_iter().chain(words.iter().copied()).chain(["-n", namespace]).chain(flags);
        Vec::from_iter(words.map(quoted)).join(" ")
    }

    /// Ends when `davit ui` is told to stop.
    pub fn stopping(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut stop = self.stop.subscribe();
        async move { drop(stop.wait_for(|stop| *stop).await) }
    }
}

pub(crate) fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=@,+".contains(c);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_stays_one_word_in_a_shell() {
        assert_eq!(["a.b=1", "", "$(x) y", "it's"].map(quoted), ["a.b=1", "''", "'$(x) y'", r"'it'\''s'"]);
    }
}
