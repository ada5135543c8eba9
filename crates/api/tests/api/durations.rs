use std::time::Duration;

use davit_api::GoDuration;
use proptest::prelude::*;

#[test]
fn reads_gos_notation() {
    let cases = [("0", 0), ("30s", 30_000), ("1h30m", 5_400_000), ("1.5m", 90_000), (".5s", 500), ("+2.s", 2000)];
    for (text, millis) in cases {
        let duration: GoDuration = text.parse().unwrap();
        assert_eq!((duration.get(), duration.to_string().as_str()), (Duration::from_millis(millis), text));
    }
}

#[test]
fn refuses_anything_else() {
    for text in ["", "10", "1d", "-5s", "s", ".s", "1..2s", "5 m", "1h30", "9999999h", "1e3s"] {
        assert!(text.parse::<GoDuration>().is_err(), "{text}");
    }
}

#[test]
fn writes_as_go_does() {
    for (millis, text) in [(600_000, "10m0s"), (30_000, "30s"), (3_600_000, "1h0m0s"), (1500, "1.5s"), (0, "0s")] {
        assert_eq!(GoDuration::from(Duration::from_millis(millis)).to_string(), text);
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn round_trips(nanos in 0..i64::MAX as u64) {
        let written = GoDuration::from(Duration::from_nanos(nanos));
        prop_assert_eq!(written.to_string().parse(), Ok(written));
    }

    #[test]
    fn what_is_accepted_keeps_its_text(text in "[0-9.+hmsµn-]{0,24}") {
        if let Ok(duration) = text.parse::<GoDuration>() {
            prop_assert_eq!(duration.to_string(), text);
        }
    }
}
