//! Listing refs and asking for a pack, in protocol version 2 or in the original one.

use std::collections::BTreeMap;

use super::address::Access;
use super::connection::{Connection, Packet, packet, refusal};
use super::object::Id;
use super::usage::Usage;
use crate::error::Cause;
use crate::shared::Shared;

const FLUSH: &str = "0000";
const DELIMITER: &str = "0001";
const MAX_CAPABILITIES: usize = 1000;
/// `multi_ack_detailed` changes nothing for a client with no objects, but some servers insist on it.
const ORIGINAL_CAPABILITIES: [&str; 5] = ["side-band-64k", "ofs-delta", "shallow", "no-progress", "multi_ack_detailed"];

#[derive(Clone, Copy)]
pub(super) struct Ref {
    pub(super) id: Id,
    /// What an annotated tag points at; otherwise the same as `id`.
    pub(super) peeled: Id,
}

pub(super) type Refs = BTreeMap<String, Ref>;

pub(super) struct Server<'a> {
    connection: Connection<'a>,
    capabilities: Vec<String>,
    /// The original protocol starts with every ref. `None` in version 2.
    advertised: Option<Refs>,
}

impl<'a> Server<'a> {
    pub(super) async fn connect(shared: &'a Shared, access: &Access, usage: &'a Usage) -> Result<Self, Cause> {
        let mut connection = Connection::open(&shared.network, access, usage).await?;
        let mut line = connection.line().await?;
        if line.as_ref().is_some_and(|line| line.starts_with("# service=")) {
            connection.line().await?;
            line = connection.line().await?;
        }
        let mut advertised = (line.as_deref() != Some("version 2")).then(Refs::new);
        let mut capabilities = Vec::new();
        while let Some(text) = line {
            match &mut advertised {
                None => capabilities.push(text),
                Some(refs) => {
                    let (entry, offered) = text.split_once('\0').unwrap_or((&text, ""));
                    capabilities.extend(offered.split_whitespace().map(str::to_owned));
                    note_ref(refs, entry);
                }
            }
            capabilities.truncate(MAX_CAPABILITIES);
            line = connection.line().await?;
        }
        if capabilities.iter().any(|offered| offered.strip_prefix("object-format=").is_some_and(|it| it != "sha1")) {
            return Err(Cause::Invalid("only repositories with SHA-1 object names are supported".into()));
        }
        Ok(Self { connection, capabilities, advertised })
    }

    /// Whether a commit that no ref points at can be asked for.
    pub(super) fn serves_any_commit(&self) -> bool {
        self.advertised.is_none() || self.offers("allow-reachable-sha1-in-want")
    }

    pub(super) async fn refs(&mut self, prefixes: &[impl AsRef<str>]) -> Result<Refs, Cause> {
        let is_wanted = |name: &str| prefixes.iter().any(|prefix| name.starts_with(prefix.as_ref()));
        if let Some(refs) = &self.advertised {
            return Ok(refs.iter().filter(|(name, _)| is_wanted(name)).map(|(name, it)| (name.clone(), *it)).collect());
        }
        let arguments: String = prefixes.iter().map(|it| packet(&format!("ref-prefix {}", it.as_ref()))).collect();
        self.connection
            .send([&packet("command=ls-refs"), DELIMITER, &packet("peel"), &arguments, FLUSH].concat())
            .await?;
        let mut refs = Refs::new();
        while let Some(line) = self.connection.line().await? {
            note_ref(&mut refs, &line);
        }
        // A server may ignore the prefixes.
        refs.retain(|name, _| is_wanted(name));
        Ok(refs)
    }

    /// `depth` commits of each of `wants`, or all for 0.
    pub(super) async fn pack(mut self, wants: &[Id], depth: u32) -> Result<Vec<u8>, Cause> {
        let in_fetch =
            |offered: &String| offered.starts_with("fetch=") && offered.split(['=', ' ']).any(|it| it == "shallow");
        let is_shallow = depth > 0 && (self.offers("shallow") || self.capabilities.iter().any(in_fetch));
        let deepen = if is_shallow { packet(&format!("deepen {depth}")) } else { String::new() };
        let want_all = |on_first: &str| -> String {
            let suffixes = std::iter::once(on_first).chain(std::iter::repeat(""));
            wants.iter().zip(suffixes).map(|(id, suffix)| packet(&format!("want {id}{suffix}"))).collect()
        };
        let (request, pack_follows) = if self.advertised.is_none() {
            let options = packet("ofs-delta") + &packet("no-progress");
            let parts = [&packet("command=fetch"), DELIMITER, &options, &want_all(""), &deepen, &packet("done"), FLUSH];
            (parts.concat(), "packfile")
        } else {
            let chosen: String =
                ORIGINAL_CAPABILITIES.iter().filter(|it| self.offers(it)).flat_map(|it| [" ", it]).collect();
            ([&want_all(&chosen), &deepen, FLUSH, &packet("done")].concat(), "NAK")
        };
        if self.advertised.is_some() && !self.offers("side-band-64k") {
            return Err(Cause::Malformed("the git server is too old: it lacks side-band-64k".into()));
        }
        self.connection.send(request).await?;
        while self.connection.line().await?.as_deref() != Some(pack_follows) {}
        let mut pack = Vec::new();
        while let Packet::Data(data) = self.connection.next().await? {
            match &data[..] {
                [1, bytes @ ..] => pack.extend_from_slice(bytes),
                [3, message @ ..] => return Err(refusal(message)),
                _ => {}
            }
        }
        Ok(pack)
    }

    fn offers(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|offered| offered == capability)
    }
}

/// Reads `<id> <name> [peeled:<id>]`, or the original protocol's `<id> <name>^{}`. Other lines are passed over.
fn note_ref(refs: &mut Refs, line: &str) {
    let mut words = line.split(' ');
    let Some((id, name)) = words.next().and_then(Id::parse).zip(words.next()) else { return };
    match name.strip_suffix("^{}") {
        Some(tag) => refs.get_mut(tag).into_iter().for_each(|tag| tag.peeled = id),
        None => {
            let peeled = words.find_map(|word| Id::parse(word.strip_prefix("peeled:")?)).unwrap_or(id);
            refs.insert(name.to_owned(), Ref { id, peeled });
        }
    }
}
