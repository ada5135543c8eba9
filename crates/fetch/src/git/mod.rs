//! The `git` source.
//!
//! It speaks git's fetch protocol itself, and reads the pack in memory. That way every request goes through
//! [`crate::net`], every limit applies while reading, and nothing in a repository is run or written to disk.

mod address;
mod checkout;
mod config;
mod connection;
mod known_hosts;
mod lfs;
mod object;
mod pack;
mod protocol;
mod revision;
mod ssh;
mod usage;

use std::sync::Arc;

use davit_api::{GitSource, Inputs};

use self::address::Access;
use self::checkout::Submodule;
pub use self::known_hosts::unknown_ssh_host;
use self::object::Objects;
use self::protocol::Server;
use self::revision::{Revision, Target};
use self::usage::Usage;
use crate::cache::InFlight;
use crate::error::{Cause, one_line};
use crate::path::clean_path;
use crate::secret::Secret;
use crate::shared::Shared;
use crate::tree::{Tree, TreeBuilder};

const SECRET_KEYS: [&str; 4] = ["username", "password", ssh::PRIVATE_KEY, ssh::KNOWN_HOSTS];
const MAX_SUBMODULES: usize = 100;

#[derive(Clone)]
pub(crate) struct Commit {
    pub(crate) tree: Tree,
    pub(crate) sha: String,
    pub(crate) title: String,
    /// The tag that was named or selected.
    pub(crate) tag: Option<String>,
}

/// All that decides the files of a commit, and who may have them.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Job {
    access: Access,
    sub_path: String,
    skip_lfs: bool,
    /// How far back to look for a commit that cannot be asked for directly. 0 is no limit.
    depth: u32,
}

pub(crate) struct Repositories {
    shared: Arc<Shared>,
    flights: InFlight<(Job, Revision), Result<Commit, Cause>>,
}

impl Repositories {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self { flights: shared.era.flights(), shared }
    }

    pub(crate) async fn fetch(&self, source: &GitSource, inputs: &Inputs) -> Result<Commit, Cause> {
        let secret = Secret::read(source.secret_ref.as_ref(), inputs, &SECRET_KEYS)?;
        let leaves = || Cause::Invalid(format!("subPath {:?} leaves the tree", one_line(&source.sub_path)));
        let depth = source.depth.unwrap_or(0).min(i32::MAX.into());
        let job = Job {
            access: Access::new(&source.url, &secret, &self.shared.settings, source.force_http_basic_auth)?,
            sub_path: clean_path(&source.sub_path).ok_or_else(leaves)?,
            skip_lfs: source.lfs_skip_smudge,
            depth: depth.try_into().map_err(|_| Cause::Invalid("depth must not be negative".into()))?,
        };
        let revision = Revision::of(source)?;
        let work = Box::pin(self.resolve_and_check_out(&job, &revision));
        self.flights.share((job.clone(), revision.clone()), work).await.map_err(|cause| secret.explain(cause))
    }

    async fn resolve_and_check_out(&self, job: &Job, revision: &Revision) -> Result<Commit, Cause> {
        let store = &self.shared.store;
        if let Revision::Commit(id) = revision
            && let Some(commit) = store.get(&(job.clone(), id.to_string()))
        {
            return Ok(commit);
        }
        let usage = Arc::new(Usage::new(&self.shared.settings));
        let mut server = Server::connect(&self.shared, &job.access, &usage).await?;
        let target = revision.resolve(&mut server).await?;
        let key = (job.clone(), target.commit.clone());
        let commit = match store.get(&key) {
            Some(commit) => commit,
            None => {
                let objects = download(server, &target, job.depth, &usage).await?;
                let commit = self.check_out(job, objects, &target, &usage).await?;
                store.put(&key, &commit, commit.tree.footprint() + commit.title.len());
                commit
            }
        };
        Ok(Commit { tag: target.tag, ..commit })
    }

    async fn check_out(
        &self,
        job: &Job,
        objects: Objects,
        target: &Target,
        usage: &Arc<Usage>,
    ) -> Result<Commit, Cause> {
        let (id, commit) = objects.commit(&target.commit)?;
        let mut tree = TreeBuilder::default();
        let mut pending = self.add_files(&mut tree, job, &job.access, (objects, commit.tree), "", usage).await?;
        let mut count = 0;
        while let Some((access, Submodule { path, commit, .. })) = pending.pop() {
            count += 1;
            if count > MAX_SUBMODULES {
                return Err(Cause::Malformed(format!(
                    "the repository exceeds the limit of {MAX_SUBMODULES} submodules"
                )));
            }
            let add = async {
                let mut server = Server::connect(&self.shared, &access, usage).await?;
                let target = Revision::Commit(commit).resolve(&mut server).await?;
                let objects = download(server, &target, 0, usage).await?;
                let root = objects.commit(&target.commit)?.1.tree;
                self.add_files(&mut tree, job, &access, (objects, root), &path, usage).await
            };
            pending.extend(add.await.map_err(|cause| cause.within(&format!("submodule {path}")))?);
        }
        let (sub_path, sha) = (job.sub_path.clone(), id.to_string());
        crate::off_thread(move || {
            let whole = tree.build();
            if !whole.is_directory(&sub_path) {
                return Err(Cause::Invalid(format!(
                    "subPath {:?} is not a directory in commit {sha}",
                    one_line(&sub_path)
                )));
            }
            Ok(Commit { tree: crate::layout::narrow(whole, &sub_path)?, sha, title: commit.title, tag: None })
        })
        .await
    }

    /// Adds one repository's files below `directory`, and returns its submodules.
    async fn add_files(
        &self,
        tree: &mut TreeBuilder,
        job: &Job,
        access: &Access,
        (objects, root): (Objects, object::Id),
        directory: &str,
        usage: &Arc<Usage>,
    ) -> Result<Vec<(Access, Submodule)>, Cause> {
        let (directory, sub_path, counted) = (directory.to_owned(), job.sub_path.clone(), usage.clone());
        let found = crate::off_thread(move || checkout::walk(&objects, root, &directory, &sub_path, &counted)).await?;
        let mut files = found.files;
        if !job.skip_lfs && !found.pointers.is_empty() {
            let large = lfs::download(&self.shared, access, found.lfs_url.as_deref(), found.pointers, usage).await;
            files.extend(large.map_err(|cause| cause.within("LFS"))?);
        }
        files.into_iter().for_each(|(path, file)| tree.add_file(path, file));
        let locate = |module: Submodule| match access.of_submodule(&module.url) {
            Ok(access) => Ok((access, module)),
            Err(cause) => Err(cause.within(&format!("submodule {}", module.path))),
        };
        found.submodules.into_iter().map(locate).collect()
    }
}

async fn download(server: Server<'_>, target: &Target, depth: u32, usage: &Arc<Usage>) -> Result<Objects, Cause> {
    let pack = server.pack(&target.wants, if target.is_search { depth } else { 1 }).await?;
    let usage = usage.clone();
    crate::off_thread(move || pack::read(&pack, &usage)).await
}

/// For the fuzzer: reads a pack, walks each of its objects as a commit and as a tree, and gives the size of them all.
#[doc(hidden)]
pub fn read_git_pack(pack: &[u8], settings: &crate::Settings) -> Option<usize> {
    let usage = Usage::new(settings);
    let objects = pack::read(pack, &usage).ok()?;
    for &id in objects.0.keys() {
        let root = objects.commit(&id.to_string()).map_or(id, |(_, commit)| commit.tree);
        let _ = checkout::walk(&objects, root, "", "", &usage);
    }
    Some(objects.0.values().map(|object| object.data.len()).sum())
}
