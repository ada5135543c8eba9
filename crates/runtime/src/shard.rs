//! The part of a fleet that one process reconciles, chosen by label selector.

use std::str::FromStr;

use davit_model::digest::digest;
use kube::core::{Expression, Selector, SelectorExt};
use kube::{Resource, ResourceExt};

/// A label selector in kubectl's notation. The default selects everything.
#[derive(Clone, Debug, Default)]
pub struct Shard(Selector);

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut depth = 0;
        let terms = text.split(|c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c == ',' && depth == 0
        });
        let parse = |term: &str| {
            expression(term).ok_or_else(|| format!("{term:?} is not a term such as shard=a, shard in (a,b) or !shard"))
        };
        terms.map(str::trim).filter(|term| !term.is_empty()).map(parse).collect::<Result<_, _>>().map(Self)
    }
}

fn expression(term: &str) -> Option<Expression> {
    let word = |text: &str| {
        let text = text.trim();
        text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)).then(|| text.to_owned())
    };
    let key = |text| word(text).filter(|key| !key.is_empty());
    if let Some((head, values)) = term.strip_suffix(')').and_then(|term| term.split_once('(')) {
        let values = values.split(',').map(word).collect::<Option<_>>()?;
        return match head.trim_end().rsplit_once(' ')? {
            (name, "in") => Some(Expression::In(key(name)?, values)),
            (name, "notin") => Some(Expression::NotIn(key(name)?, values)),
            _ => None,
        };
    }
    Some(match (term.split_once("!="), term.split_once("==").or(term.split_once('=')), term.strip_prefix('!')) {
        (Some((name, value)), ..) => Expression::NotEqual(key(name)?, word(value)?),
        (_, Some((name, value)), _) => Expression::Equal(key(name)?, word(value)?),
        (.., Some(name)) => Expression::DoesNotExist(key(name)?),
        _ => Expression::Exists(key(term)?),
    })
}

impl Shard {
    pub fn holds(&self, resource: &impl Resource) -> bool {
        self.0.matches(resource.labels())
    }

    pub fn holds_all(&self) -> bool {
        self.0.selects_all()
    }

    /// Processes with the same selector share a Lease.
    pub fn lease_name(&self) -> String {
        match self.holds_all() {
            true => "davit".to_owned(),
            false => format!("davit-{}", &digest(&self.0.to_string())[..10]),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn selectors_mean_what_they_mean_to_kubectl() {
        let labels = [("shard".to_owned(), "a".to_owned())].into();
        let holds = |text: &str| text.parse::<Shard>().unwrap().0.matches(&labels);
        for text in ["", "shard", "shard=a", "shard == a", "shard!=b", "!tier", "shard in (a, b),tier notin (x,y)"] {
            assert!(holds(text), "{text}");
        }
        for text in ["!shard", "shard=b", "shard=", "shard notin (a)", "shard=a,tier"] {
            assert!(!holds(text), "{text}");
        }
        for text in ["=a", "a b", "a in (b", "a within (b)", "!", "a>1", "!a=b"] {
            assert!(text.parse::<Shard>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn what_parses_prints_as_the_same_shard(text in "(a|b|!|=|,| |\\(|\\)| in | notin ){0,8}") {
            if let Ok(shard) = text.parse::<Shard>() {
                prop_assert_eq!(shard.0.to_string().parse::<Shard>().unwrap().lease_name(), shard.lease_name());
            }
        }
    }
}
