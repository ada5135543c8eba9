//! Tokens, kept for each account and provider.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use davit_api::WorkloadAccount;
use futures::future::BoxFuture;

use super::{Provider, Token};
use crate::cache::{Cache, InFlight};
use crate::error::{Cause, one_line};
use crate::fingerprint;
use crate::net::Network;

const CACHE_BYTES: usize = 8 << 20;
const ENTRY_BYTES: usize = 1 << 10;
/// So that a role which no longer trusts the account stops working, however long its tokens live.
const LONGEST_USE: Duration = Duration::from_secs(3600);
/// A failure stands for this long, so that the many requests of one pull do not each ask again.
const RETRY_AFTER: Duration = Duration::from_secs(5);
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Asks the API server for a token of an account, with one audience.
pub type TokenIssuer =
    Arc<dyn Fn(&WorkloadAccount, &str) -> BoxFuture<'static, Result<String, davit_model::Failure>> + Send + Sync>;

type Key = [u8; 32];
type Outcome = Result<Arc<Token>, Cause>;

pub(super) struct Tokens {
    issuer: TokenIssuer,
    network: Arc<Network>,
    kept: Cache<Key, Entry>,
    exchanges: InFlight<Key, Outcome>,
}

#[derive(Clone)]
struct Entry {
    outcome: Outcome,
    renew_at: Instant,
    expires_at: Instant,
}

impl Entry {
    /// For an exchange that began at `start` and ended at `now`. A token that is still good outlasts a failure to
    /// renew it.
    fn after(result: Result<Token, Cause>, before: Option<Self>, start: Instant, now: Instant) -> Self {
        let retry_at = now + RETRY_AFTER;
        match (result, before) {
            (Ok(token), _) => {
                let lifetime = token.lifetime.min(LONGEST_USE);
                Self { outcome: Ok(Arc::new(token)), renew_at: start + lifetime * 4 / 5, expires_at: start + lifetime }
            }
            (Err(_), Some(before)) if before.outcome.is_ok() && retry_at < before.expires_at => {
                Self { renew_at: retry_at, ..before }
            }
            (Err(cause), _) => Self { outcome: Err(cause), renew_at: retry_at, expires_at: retry_at },
        }
    }

    fn footprint(&self) -> usize {
        ENTRY_BYTES + self.outcome.as_ref().map_or(0, |it| it.name.len() + it.secret.len() + it.session.len())
    }
}

impl Tokens {
    pub(super) fn new(issuer: TokenIssuer, network: Arc<Network>) -> Self {
        Self { issuer, network, kept: Cache::new(CACHE_BYTES), exchanges: InFlight::default() }
    }

    /// A provider that could not be set up fails when its token is asked for, as a public image needs none.
    pub(super) fn login<P: Provider + Hash + 'static>(
        self: &Arc<Self>,
        account: &Arc<WorkloadAccount>,
        provider: Result<P, Cause>,
    ) -> Login {
        Login {
            key: fingerprint((account, std::any::TypeId::of::<P>(), provider.as_ref().map_err(Cause::to_string))),
            account: account.clone(),
            provider: provider.map(|provider| Arc::new(provider) as Arc<dyn Provider>),
            tokens: self.clone(),
        }
    }
}

/// One account at one provider. It stays equal to itself as its tokens change, and never equals another account's, so
/// it can be part of a cache's key.
#[derive(Clone)]
pub(crate) struct Login {
    key: Key,
    account: Arc<WorkloadAccount>,
    provider: Result<Arc<dyn Provider>, Cause>,
    tokens: Arc<Tokens>,
}

impl Login {
    pub(crate) async fn token(&self) -> Outcome {
        let renew = async {
            let (before, start) = (self.tokens.kept.get(&self.key), Instant::now());
            if let Some(entry) = before.as_ref().filter(|entry| start < entry.renew_at) {
                return entry.outcome.clone();
            }
            let result = tokio::time::timeout(TIME_LIMIT, self.exchange()).await;
            let result = result.unwrap_or(Err(Cause::TimedOut(TIME_LIMIT)));
            // The fetch starts again once there is room.
            if matches!(result, Err(Cause::NoRoom)) {
                return Err(Cause::NoRoom);
            }
            let entry = Entry::after(result.map_err(|it| it.within(&self.to_string())), before, start, Instant::now());
            let size = entry.footprint();
            self.tokens.kept.insert(self.key, entry, size).outcome
        };
        Box::pin(self.tokens.exchanges.share(self.key, renew)).await
    }

    /// Whether the next request would use a token that may have been revoked since it was given.
    pub(crate) fn has_token(&self) -> bool {
        self.tokens.kept.get(&self.key).is_some_and(|entry| entry.outcome.is_ok())
    }

    /// Drops a token that was refused, as it may have been revoked. Where there was none, gives the reason.
    pub(crate) fn refused(&self) -> Result<(), Cause> {
        let Some(entry) = self.tokens.kept.get(&self.key) else { return Ok(()) };
        entry.outcome.map(|_| self.tokens.kept.remove(&self.key))
    }

    /// Makes a request, and once more with a new token if one from the cache is refused.
    pub(super) async fn with_token<T, F: Future<Output = Result<T, Cause>>>(
        &self,
        request: impl Fn(Arc<Token>) -> F,
    ) -> Result<T, Cause> {
        let was_kept = self.has_token();
        let first = request(self.token().await?).await;
        if !was_kept || !matches!(first, Err(Cause::Denied(_))) {
            return first;
        }
        self.refused()?;
        request(self.token().await?).await
    }

    async fn exchange(&self) -> Result<Token, Cause> {
        let provider = self.provider.clone()?;
        let issued = (self.tokens.issuer)(&self.account, provider.audience()).await;
        let unissued = |failure: davit_model::Failure| Cause::Status {
            host: "the API server".into(),
            answer: format!("with no token: {}", one_line(&failure.message)),
        };
        provider.exchange(&self.tokens.network, &issued.map_err(unissued)?).await
    }
}

impl fmt::Display for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the workload identity of ServiceAccount {:?}", self.account.name)
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for Login {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for Login {}

impl Hash for Login {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key.hash(state);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::identity::account_with;

    fn living(seconds: u64) -> Result<Token, Cause> {
        Ok(Token { lifetime: Duration::from_secs(seconds), ..Token::default() })
    }

    #[test]
    fn a_token_is_renewed_early_and_outlasts_a_failure_until_it_expires() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        assert_eq!(Entry::after(living(u64::MAX), None, start, start).renew_at, at(2880));
        let entry = Entry::after(living(1000), None, start, at(3));
        assert_eq!((entry.renew_at, entry.expires_at), (at(800), at(1000)));

        let fail = |now| Entry::after(Err(Cause::TimedOut(TIME_LIMIT)), Some(entry.clone()), at(now), at(now));
        assert!(fail(800).outcome.is_ok() && fail(800).renew_at == at(805));
        assert!(fail(996).outcome.is_err());
    }

    #[derive(Hash)]
    struct Echo(u64);

    impl Provider for Echo {
        fn audience(&self) -> &str {
            "echo"
        }

        fn exchange<'a>(&'a self, _: &'a Network, token: &'a str) -> BoxFuture<'a, Result<Token, Cause>> {
            Box::pin(async move {
                tokio::task::yield_now().await;
                Ok(Token { secret: token.to_owned(), ..living(self.0)? })
            })
        }
    }

    /// Its tokens name the account and the audience, and count up.
    fn tokens() -> Arc<Tokens> {
        let count = AtomicUsize::new(0);
        let issuer: TokenIssuer = Arc::new(move |account, audience| {
            let token = format!("{} {audience} {}", account.uid, count.fetch_add(1, Ordering::SeqCst));
            Box::pin(async { Ok(token) })
        });
        Arc::new(Tokens::new(issuer, Network::new(&crate::Settings::default()).unwrap().into()))
    }

    #[tokio::test]
    async fn each_account_has_its_own_token_until_that_is_old_or_refused() {
        let tokens = tokens();
        let login = |uid: &str, seconds| {
            tokens.login(&Arc::new(WorkloadAccount { uid: uid.into(), ..account_with(&[]) }), Ok(Echo(seconds)))
        };
        let secret = async |login: Login| login.token().await.unwrap().secret.clone();
        let together = tokio::join!(secret(login("a", 3600)), secret(login("a", 3600)));
        assert_eq!(together, ("a echo 0".into(), "a echo 0".into()));
        assert_eq!(secret(login("b", 3600)).await, "b echo 1");
        assert_eq!(secret(login("a", 3600)).await, "a echo 0");
        assert_eq!([secret(login("c", 0)).await, secret(login("c", 0)).await], ["c echo 2", "c echo 3"]);

        let picky = async |token: Arc<Token>| match token.secret.as_str() {
            "a echo 0" => Err(Cause::Denied("revoked".into())),
            other => Ok(other.to_owned()),
        };
        assert_eq!(login("a", 3600).with_token(picky).await, Ok("a echo 4".into()));
    }
}
