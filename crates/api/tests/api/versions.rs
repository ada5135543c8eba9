use davit_api::version::{Range, Version};
use davit_api::{Prereleases, VersionSelection};
use proptest::prelude::*;

fn pick(constraints: &str, prereleases: Option<&[&str]>, offered: &str) -> String {
    let prereleases = prereleases.map(|ids| Prereleases { identifiers: ids.iter().map(|id| id.to_string()).collect() });
    let candidates = offered.split(' ').map(|text| (text.parse().unwrap(), text));
    let selection = VersionSelection { constraints: constraints.to_owned(), prereleases };
    selection.highest(candidates).unwrap().map_or("none", |(_, text)| text).to_owned()
}

#[test]
fn ranges_pick_the_highest_match() {
    let offered = "0.0.3 0.0.4 0.2.3 0.2.9 0.3.0 1.0.0 1.0.5 1.2.0 1.2.7 1.10.0 2.0.0 2.1.0-rc.1";
    #[rustfmt::skip]
    let cases = [
        ("", "2.0.0"), ("1.2.0", "1.2.0"), ("=1.2.0", "1.2.0"), ("== 1.2.0", "1.2.0"), ("!=2.0.0", "1.10.0"),
        ("!2.0.0", "1.10.0"), (">= 1.0.0 < 1.2.7", "1.2.0"), ("<=1.2.7", "1.2.7"), (">2.0.0", "none"),
        ("1.0.0 || >0.1.0 <1.0.0", "1.0.0"), ("1.x", "1.10.0"), ("1.0.x", "1.0.5"), ("1.x.x", "1.10.0"),
        ("<1.x", "0.3.0"), ("<=1.x", "1.10.0"), ("!=2.x", "1.10.0"), ("^1.2.0", "1.10.0"), ("^0.2.3", "0.2.9"),
        ("^0.0.3", "0.0.3"), ("^0.0", "0.0.4"), ("^0", "0.3.0"), ("~1.2", "1.2.7"), ("~1.2.1", "1.2.7"),
        ("~1", "1.10.0"), ("*", "2.0.0"), ("1.*", "1.10.0"), (">=1.0", "2.0.0"), ("v1.2.0", "1.2.0"),
        (">=1.0.0, <2.0.0", "1.10.0"), ("1.2", "1.2.7"), ("<=1.2", "1.2.7"), ("<1.2", "1.0.5"),
        (">1.2 <2", "1.10.0"), (">1.2 <1.10", "none"), ("1.0.0 - 1.2", "1.2.7"), ("1.0 - 1.2.0", "1.2.0"),
        (">=1.2-0", "2.0.0"), ("<*", "none"), ("3", "none"),
    ];
    for (constraints, expected) in cases {
        assert_eq!(pick(constraints, None, offered), expected, "{constraints}");
    }
}

#[test]
fn prereleases_need_permission() {
    let offered = "1.0.0 1.1.0-beta.1 2.0.0-rc.1 3.0.0-1";
    assert_eq!(pick(">=1.0.0-0", None, offered), "1.0.0");
    assert_eq!(pick("", Some(&[]), offered), "3.0.0-1");
    assert_eq!(pick("", Some(&["beta", "1"]), offered), "1.1.0-beta.1");
    assert_eq!(pick("<2.0.0", Some(&[]), offered), "2.0.0-rc.1");
    assert_eq!(pick("^1.0.0", Some(&[]), offered), "1.1.0-beta.1");
}

#[test]
fn build_metadata_counts() {
    let builds = "1.4.0+acme.2 1.4.0+acme.10";
    let all = "1.4.0+acme.2 1.4.0 1.4.0+acme.10";
    assert_eq!(pick("1.4.0", None, builds), "1.4.0+acme.10");
    assert_eq!(pick("1.4.0", None, all), "1.4.0");
    assert_eq!(pick("", None, all), "1.4.0+acme.10");
    assert_eq!(pick("1.4.0+acme.2", None, all), "1.4.0+acme.2");
    assert_eq!(pick("1.4.0+acme.3", None, all), "none");
    assert_eq!(pick("<=1.4.0", None, builds), "none");
}

#[test]
fn a_bad_range_is_named() {
    for text in ["latest", ">=", "1.2.3.4", "1.x.3", "1.0.0 ||", "1.0.0 -", "01.2.3", ">>1", "1.+2", "1..2"] {
        let error = text.parse::<Range>().unwrap_err().to_string();
        assert!(error.contains(text), "{error}");
    }
    assert!("1.0.0 ".repeat(1000).parse::<Range>().unwrap_err().to_string().contains("longer than"));
}

fn release() -> impl Strategy<Value = Version> {
    (0..3u64, 0..3u64, 0..3u64).prop_map(|(major, minor, patch)| Version::new(major, minor, patch))
}

proptest! {
    #![proptest_config(crate::seeded())]

    /// With an explicit operator, Cargo's ranges mean the same as npm's.
    #[test]
    fn agrees_with_the_semver_crate(text in "(\\^|~|>=|<=|>|<|=)[0-2](\\.[0-2]){0,2}", version in release()) {
        let expected = semver::VersionReq::parse(&text).unwrap().matches(&version);
        prop_assert_eq!(text.parse::<Range>().unwrap().matches(&version), expected);
    }

    #[test]
    fn the_pick_is_the_highest_match(text in "[-0-2x*.,|<>=!~^v+é ]{0,8}", offered in prop::collection::vec(release(), 0..9)) {
        if let Ok(range) = text.parse::<Range>() {
            let picked = range.highest(offered.iter().map(|version| (version.clone(), ())).collect());
            let expected = offered.into_iter().filter(|version| range.matches(version)).max();
            prop_assert_eq!(picked.map(|(version, ())| version), expected);
        }
    }
}
