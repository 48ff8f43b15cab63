//! The days that a round pays for.

use derive_more::Display;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};

/// Both days are included.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display)]
#[display("{from} to {to}")]
#[serde(deny_unknown_fields)]
pub(crate) struct Days {
    pub(crate) from: Date,
    pub(crate) to: Date,
}

impl Days {
    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.from <= other.to && other.from <= self.to
    }
}

/// In `zone`, a time as logs write it: in ISO 8601, or as a count since 1970 of seconds, or of
/// their thousandths, millionths or billionths. A time with no offset is taken to be in that zone.
pub(crate) fn logged_time(time: &str, zone: &TimeZone) -> Option<ZonedDateTime> {
    let time = time.trim();
    let counted = || {
        let count: f64 = time.parse().ok()?;
        // Between 1973 and 5138, only one of the units fits.
        let seconds = [1.0, 1e3, 1e6, 1e9]
            .map(|unit| count / unit)
            .into_iter()
            .find(|own| (1e8..1e11).contains(own))?;
        Timestamp::from_millisecond((1e3 * seconds) as i64).ok()
    };
    let instant = counted().or_else(|| time.replace(" UTC", "Z").replace(" +", "+").parse().ok());
    let instant = instant.or_else(|| zone.to_timestamp(time.parse::<DateTime>().ok()?).ok())?;
    Some(instant.to_zoned_datetime(zone.clone()))
}

/// The day in UTC of a ledger's time.
pub(crate) fn day_at(seconds: u64) -> Date {
    let instant = seconds.try_into().ok().and_then(|own| Timestamp::from_second(own).ok());
    TimeZone::UTC.to_datetime(instant.unwrap_or(Timestamp::MAX)).date()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_falls_on_its_day_in_the_zone_or_is_refused() {
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        for time in [
            "2026-09-30T22:30:00Z",
            "2026-09-30 17:30:00.5-05:00",
            "2026-09-30 22:30:00 UTC",
            "2026-09-30 22:30:00 +00:00",
            "2026-10-01",
            "2026-10-01 23:59",
            "1790807400",
            "1790807400000",
            "1790807400000000000",
            "1790807400.25",
            "20261001",
        ] {
            assert_eq!(
                logged_time(time, &zone).map(|own| own.date()),
                Some(jiff::civil::date(2026, 10, 1)),
                "{time}"
            );
        }
        for time in ["01/10/2026", "46296", "yesterday", ""] {
            assert_eq!(logged_time(time, &zone).map(|own| own.date()), None, "{time}");
        }
    }
}
